package replay

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"

	"github.com/flyball/flyball/internal/accesslog"
	"github.com/flyball/flyball/internal/clientaddr"
	"github.com/flyball/flyball/internal/clients"
	"github.com/flyball/flyball/internal/config"
	"github.com/flyball/flyball/internal/rules"
)

// callers turns the entries of a log into the requests that a policy would have seen.
type callers struct {
	log       *accesslog.Log
	policy    *config.File
	directory *clients.Directory
	addresses clientaddr.Resolver
	anonymous bool // by the user's word
	named     bool // the log says who each client is

	request rules.Request
	client  clients.Client

	proxied, unlisted, unidentified int
}

func (c *callers) remote() bool {
	sources := &c.policy.Clients
	return sources.Lookup != nil || sources.JWT != nil && sources.JWT.JWKSURL != nil
}

// fileOnly reports whether the clients file lists every client that there is.
func (c *callers) fileOnly() bool {
	sources := &c.policy.Clients
	return sources.File != "" && sources.Lookup == nil && sources.JWT == nil
}

// requestOf returns a request that is valid until the next call.
func (c *callers) requestOf(ctx context.Context, e *accesslog.Entry) *rules.Request {
	req, v := &c.request, e.Values
	req.Method, req.Host, req.Path, req.Query = v[accesslog.Method], v[accesslog.Host], v[accesslog.Path], v[accesslog.Query]
	setHeader(req.Header, c.log.Options().Headers, v[accesslog.FirstHeader:])

	address := cmp.Or(v[accesslog.Address], "unknown")
	if req.Addr, req.AddrKey = c.addresses.Resolve(address, req.Header); !req.Addr.IsValid() {
		req.AddrKey = address // a host name
	} else if c.addresses.Trusts(req.Addr) {
		c.proxied++
	}
	switch {
	case c.named && (v[accesslog.Key] != "" || v[accesslog.Name] != ""):
		c.client = c.identify(ctx, v)
	case c.anonymous:
		c.client = clients.Anonymous
	default:
		if c.client = c.directory.Identify(ctx, req.Header, req.AddrKey); v[accesslog.Address] == "" && !c.client.Known() {
			c.unidentified++
		}
	}
	req.Client = &c.client
	return req
}

// setHeader gives each of names its value, and no longer has those whose value is empty.
func setHeader(header http.Header, names, values []string) {
	for i, name := range names {
		if header[name] = header[name][:0]; values[i] != "" {
			header[name] = append(header[name], values[i])
		}
	}
}

// identify finds the client that an entry names: in the clients file, or else on the log's word.
func (c *callers) identify(ctx context.Context, v []string) clients.Client {
	key, name := v[accesslog.Key], v[accesslog.Name]
	if c.policy.Clients.File != "" {
		if client, listed := c.directory.ByKey(ctx, key); listed {
			return client
		}
		if client, listed := c.directory.ByName(cmp.Or(name, key)); listed {
			return client
		}
	}
	plan, _ := c.policy.PlanNamed(v[accesslog.Plan])
	if c.fileOnly() && v[accesslog.Plan] == "" {
		if c.unlisted++; v[accesslog.Address] != "" {
			return clients.Anonymous
		}
		plan = config.Anonymous
	}
	if name == "" {
		name = fingerprint(key)
	}
	return clients.New(name, plan, nil)
}

// fingerprint stands for a key as a client's name, so it is long enough that no two in a log share one.
func fingerprint(key string) string {
	sum := sha256.Sum256([]byte(key))
	return string(hex.AppendEncode(append(make([]byte, 0, 32), "sha256:"...), sum[:8]))
}

func (c *callers) notes() (notes []string) {
	switch {
	case c.named && c.log.Has(accesslog.Name):
		notes = append(notes, fmt.Sprintf("Clients are told apart by the log's field %q.", c.log.Source(accesslog.Name)))
	case c.named:
		notes = append(notes, fmt.Sprintf("Clients are told apart by the log's field %q. It may hold secrets, so it shows as the start of its SHA-256; "+
			"if it holds names, pass --name-field %[1]q.", c.log.Source(accesslog.Key)))
	}
	if c.unlisted > 0 {
		notes = append(notes, "The clients file does not list the sender of "+counted(c.unlisted, "request")+", which count as anonymous.")
	}
	if c.unidentified > 0 && c.unidentified < c.log.Requests {
		notes = append(notes, "Neither an address nor a key is logged for "+counted(c.unidentified, "request")+`, which count as the client "unknown".`)
	}
	if c.proxied > 0 {
		notes = append(notes, fmt.Sprintf("The log has no %s for %s from trusted proxies, which count as the proxy's own.", c.policy.ForwardedHeader, counted(c.proxied, "request")))
	}
	return notes
}
