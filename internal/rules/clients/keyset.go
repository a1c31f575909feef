package clients

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/sync/singleflight"

	"github.com/flyball/flyball"
)

const (
	maxKeySetBytes = 1 << 20
	maxKeysTried   = 8 // So many keys are tried for one token.
	jwksTimeout    = 3 * time.Second
	jwksFreshFor   = 5 * time.Minute
	jwksFetchEvery = 10 * time.Second
)

// A keySet is the keys that sign tokens. It never changes.
type keySet struct {
	source []byte
	keys   []signer
}

type signer struct {
	id, algorithm string // An empty one matches any.
	key           jwt.VerificationKey
}

// candidates returns the keys that may have signed token.
func (s *keySet) candidates(token *jwt.Token) (found jwt.VerificationKeySet) {
	id, _ := token.Header["kid"].(string)
	for _, signer := range s.keys {
		if len(found.Keys) < maxKeysTried && (id == "" || signer.id == "" || signer.id == id) &&
			(signer.algorithm == "" || signer.algorithm == token.Method.Alg()) {
			found.Keys = append(found.Keys, signer.key)
		}
	}
	return found
}

// parseJWKS leaves out keys that are secret, for encryption, or of an unknown kind.
func parseJWKS(data []byte) (*keySet, error) {
	var certificates map[string]string
	if json.Unmarshal(data, &certificates) == nil && len(certificates) > 0 {
		return parseCertificates(data, certificates)
	}
	var published jwkset.JWKSMarshal
	if err := json.Unmarshal(data, &published); err != nil {
		return nil, fmt.Errorf("not a JWKS: %w", err)
	}
	set := &keySet{source: data}
	for _, written := range published.Keys {
		jwk, err := jwkset.NewJWKFromMarshal(written, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{SkipAll: true})
		if err == nil && written.KTY != jwkset.KtyOct && written.USE != jwkset.UseEnc {
			set.keys = append(set.keys, signer{written.KID, written.ALG.String(), jwk.Key()})
		}
	}
	if len(set.keys) == 0 {
		return nil, errors.New("the JWKS has no public signing key")
	}
	return set, nil
}

// parseCertificates reads what Firebase publishes in place of a JWKS: PEM by key ID.
func parseCertificates(data []byte, byID map[string]string) (*keySet, error) {
	set := &keySet{source: data}
	for id, text := range byID {
		block, _ := pem.Decode([]byte(text))
		if block == nil {
			return nil, errors.New("it holds neither a JWKS nor certificates by key ID")
		}
		key, err := publicKeyOf(block)
		if err != nil {
			return nil, err
		}
		set.keys = append(set.keys, signer{id: id, key: key})
	}
	return set, nil
}

// parseKeyFile reads a JWKS, or public keys and certificates as PEM.
func parseKeyFile(data []byte) (*keySet, error) {
	data = bytes.TrimLeft(data, "\ufeff \t\r\n")
	if bytes.HasPrefix(data, []byte("{")) {
		return parseJWKS(data)
	}
	set := &keySet{source: data}
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		key, err := publicKeyOf(block)
		if err != nil {
			return nil, err
		}
		set.keys = append(set.keys, signer{key: key})
	}
	if len(set.keys) == 0 {
		return nil, errors.New("it holds neither PEM nor a JWKS")
	}
	return set, nil
}

func publicKeyOf(block *pem.Block) (jwt.VerificationKey, error) {
	switch block.Type {
	case "PUBLIC KEY":
		return x509.ParsePKIXPublicKey(block.Bytes)
	case "RSA PUBLIC KEY":
		return x509.ParsePKCS1PublicKey(block.Bytes)
	case "CERTIFICATE":
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		return certificate.PublicKey, nil
	}
	return nil, fmt.Errorf("it holds a %s: give only public keys or certificates", block.Type)
}

// These hold however many tokens name unknown keys. Networks that have sent false tokens
// have an allowance apart, so that they cannot keep a new key from being seen.
var (
	jwksFetches     = flyball.TokenBucket("jwks", 1, jwksFetchEvery, 3)
	suspectsFetches = flyball.TokenBucket("suspects", 1, jwksFetchEvery, 1)
)

// A jwks follows the keys at a URL, when tokens call for them. It keeps the last good ones.
type jwks struct {
	url     string
	now     func() time.Time
	current *atomic.Pointer[keySet]

	due     atomic.Int64 // It is the time of the next refresh, in Unix nanoseconds.
	fetches singleflight.Group
	limiter *flyball.Limiter
	health  health
}

// refreshIfDue starts a refresh if one is due, and does not wait for it.
func (j *jwks) refreshIfDue(now time.Time) {
	if due := j.due.Load(); due != 0 && now.UnixNano() >= due && j.due.CompareAndSwap(due, now.Add(time.Minute).UnixNano()) {
		go j.refresh(context.Background(), false)
	}
}

// refresh reports whether it has read the keys anew.
func (j *jwks) refresh(ctx context.Context, suspect bool) bool {
	limit := jwksFetches
	if suspect {
		limit = suspectsFetches
	}
	select {
	case result := <-j.fetches.DoChan(limit.Name(), func() (any, error) { return nil, j.fetch(limit) }):
		return result.Err == nil
	case <-ctx.Done():
		return false
	}
}

var errTooSoon = errors.New("the JWKS was read a moment ago")

func (j *jwks) fetch(limit flyball.Limit) error {
	if d, _ := j.limiter.Allow(context.Background(), limit.For("")); !d.Allowed {
		return errTooSoon
	}
	data, err := get(j.url, "", jwksTimeout, maxKeySetBytes)
	var set *keySet
	if err == nil {
		set, err = parseJWKS(data)
	}
	j.health.note(err)
	if err != nil {
		return err
	}
	if !bytes.Equal(set.source, j.current.Load().source) {
		j.current.Store(set)
	}
	j.due.Store(j.now().Add(jwksFreshFor).UnixNano())
	return nil
}
