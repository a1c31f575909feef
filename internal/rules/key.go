package rules

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strings"

	"github.com/flyball/flyball/internal/cost/bodykey"
	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/rules/keys"
)

// maxKeys bounds the keys of one request under one rule.
const maxKeys = 16

// partOf returns the part of a key that stands for value. The address stands for a missing one.
func (t *Ticket) partOf(value string) string {
	if value == "" {
		return t.AddrKey
	}
	return keys.Value(value)
}

// findKeys sets t.keys to the request's keys under r. There are several if it gives a header, query
// parameter or cookie several values: we cannot know which the application reads, so each one pays.
func (t *Ticket) findKeys(r *rule, req *Request) *bodykey.Error {
	t.keys = append(t.keys[:0], "")
	if req.KeyOf != nil {
		if label, stated := req.KeyOf(r.index); stated {
			t.keys[0], t.keyOf = cmp.Or(label, t.AddrKey), req.KeyOf
			return nil
		}
	}
	if t.preflight {
		t.keys[0] = keys.Preflight
	}
	for i, part := range r.Key {
		err := t.findParts(r, part, req)
		if len(t.keys)*len(t.parts) > maxKeys {
			message := fmt.Sprintf("The request has too many values of %s: at most %d are allowed.", part, maxKeys/len(t.keys))
			t.parts, err = t.parts[:1], &bodykey.Error{Status: http.StatusBadRequest, Code: "too_many_values", Message: message}
		}
		if err != nil && !r.Shadow {
			return err
		}
		for k, start := range t.keys {
			if i > 0 {
				start += keys.Separator
			}
			t.keys[k] = start + t.parts[0]
			for _, other := range t.parts[1:] {
				t.keys = append(t.keys, start+other)
			}
		}
	}
	return nil
}

// findParts sets t.parts to what stands for each different value of part. Even on an error there is one.
func (t *Ticket) findParts(r *rule, part config.KeyPart, req *Request) (err *bodykey.Error) {
	t.parts = t.parts[:0]
	switch part.Kind {
	case config.KeyGlobal:
		t.parts = append(t.parts, "")
	case config.KeyClient, config.KeyAttr, config.KeyClaim:
		value := keys.OfClient(&t.Client, part)
		t.addPart(value)
		if value == "" && t.Client.Known() {
			t.warnOfMissing(r, part)
		}
	case config.KeyHeader:
		for _, value := range req.header(part.Name) {
			t.addPart(value)
		}
	case config.KeyQuery:
		for value := range req.query(part.Name) {
			t.addPart(value)
		}
	case config.KeyCookie:
		for value := range cookies(req.Header, part.Name) {
			t.addPart(value)
		}
	case config.KeyPath:
		t.addPart(t.wildcard(r, part.Name))
	case config.KeyModel:
		t.addPart(t.callOf(req).Model)
	case config.KeyBody:
		value, bodyErr := t.bodyField(req, part.Name)
		t.addPart(value)
		err, _ = errors.AsType[*bodykey.Error](bodyErr)
		if value == "" && bodyErr == nil && req.HTTP != nil && req.HTTP.ContentLength != 0 {
			t.warnOfMissing(r, part)
		}
	}
	if len(t.parts) == 0 {
		t.addPart("")
	}
	return err
}

// warnOfMissing speaks once for each rule of a policy: a value that is missing may be meant, but is more often misspelt.
func (t *Ticket) warnOfMissing(r *rule, part config.KeyPart) {
	if t.peek || r.warnedOfMissing.Load() || r.warnedOfMissing.Swap(true) {
		return
	}
	const message = "a request lacks what its rule is keyed on, so it is counted by its address; this is logged once"
	t.engine.log.WarnOf(message+r.Name, message, "rule", r.Name, "key", part.String(), "client", t.Client.Name)
}

func (t *Ticket) addPart(value string) {
	if part := t.partOf(value); len(t.parts) <= maxKeys && !slices.Contains(t.parts, part) {
		t.parts = append(t.parts, part)
	}
}

func (t *Ticket) wildcard(r *rule, name string) string {
	for _, c := range t.candidates {
		if c.rule == r && c.pattern.HasWildcard(name) {
			return string(c.pattern.Wildcard(&t.target, name))
		}
	}
	return ""
}

// cookies yields the values of a cookie, without quotes or escapes. net/http drops some that other servers accept.
func cookies(header http.Header, name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, line := range header["Cookie"] {
			for pair := range strings.SplitSeq(line, ";") {
				field, value, _ := strings.Cut(pair, "=")
				if strings.TrimSpace(field) == name && !yield(unescape(strings.Trim(value, `" `))) {
					return
				}
			}
		}
	}
}
