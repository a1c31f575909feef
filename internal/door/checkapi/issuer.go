package checkapi

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/flyball/flyball/internal/engine/core"
)

const (
	// ReceiptLife is how long a receipt can be settled.
	ReceiptLife = time.Hour

	// seriesTerm is how long one series issues receipts, and so how long they are void after Redis loses its data.
	seriesTerm = 10 * time.Second

	// storeRetry is how long a store that failed is left alone.
	storeRetry = time.Second

	// receiptPrefix is the format's version. Receipts cross instances, also during an upgrade.
	receiptPrefix = "r1."
)

// A serial is the unencrypted start of a receipt: its series, and its number in that series.
type serial struct {
	series core.SeriesID
	number uint16
}

const serialSize = len(core.SeriesID{}) + 2

// nonce is never repeated under one secret, since each series has its own.
func (s serial) nonce() []byte { return binary.BigEndian.AppendUint16(make([]byte, 10, 12), s.number) }

func cipherOf(secret core.SeriesSecret) cipher.AEAD {
	block, _ := aes.NewCipher(secret[:]) // The size is right.
	sealer, _ := cipher.NewGCM(block)
	return sealer
}

// An issuer seals receipts. It tells its store only of each new series,
// so a receipt costs no round trip, and no memory until it is used.
type issuer struct {
	store core.ReceiptStore

	mu     sync.Mutex
	series core.SeriesID
	sealer cipher.AEAD // It is nil if the store did not take the series.
	issued int
	until  time.Time
}

// issue returns the text of a receipt that holds content, unless the store is away.
func (is *issuer) issue(content []byte, now time.Time) (text string, ok bool) {
	s, sealer := is.next(now)
	if sealer == nil {
		return "", false
	}
	data := make([]byte, 0, serialSize+len(content)+sealer.Overhead())
	data = binary.BigEndian.AppendUint16(append(data, s.series[:]...), s.number)
	return receiptPrefix + base64.RawURLEncoding.EncodeToString(sealer.Seal(data, s.nonce(), content, nil)), true
}

func (is *issuer) next(now time.Time) (serial, cipher.AEAD) {
	is.mu.Lock()
	defer is.mu.Unlock()
	if is.issued > math.MaxUint16 || !now.Before(is.until) {
		is.startSeries(now)
	}
	s := serial{is.series, uint16(is.issued)}
	is.issued++
	return s, is.sealer
}

func (is *issuer) startSeries(now time.Time) {
	var secret core.SeriesSecret
	rand.Read(secret[:])
	rand.Read(is.series[:])
	is.issued, is.sealer, is.until = 0, nil, now.Add(storeRetry)
	if is.store.Add(is.series, secret, seriesTerm+ReceiptLife) == nil {
		is.sealer, is.until = cipherOf(secret), now.Add(seriesTerm)
	}
}

var errNoReceipt = errors.New("receipt must be the receipt that a check returned")

// A sealedReceipt is what anyone can read of a receipt's text.
type sealedReceipt struct {
	serial
	sealed []byte
}

func parseReceipt(text string) (sealedReceipt, error) {
	encoded, known := strings.CutPrefix(text, receiptPrefix)
	data, err := base64.RawURLEncoding.DecodeString(encoded)
	if !known || err != nil || len(data) < serialSize {
		return sealedReceipt{}, errNoReceipt
	}
	number := binary.BigEndian.Uint16(data[len(core.SeriesID{}):])
	return sealedReceipt{serial{core.SeriesID(data), number}, data[serialSize:]}, nil
}

// unseal returns what issue was given, if store has the series.
func (r sealedReceipt) unseal(store core.ReceiptStore) ([]byte, error) {
	secret, err := store.Secret(r.series)
	if err != nil {
		return nil, err
	}
	content, err := cipherOf(secret).Open(nil, r.nonce(), r.sealed, nil)
	if err != nil {
		return nil, core.ErrReceiptNotOpen
	}
	return content, nil
}
