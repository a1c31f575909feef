package checkapi

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/core"
	"github.com/flyball/flyball/internal/rules"
)

// receiptPrefix is the format's version. Receipts cross instances, also during an upgrade.
const receiptPrefix = "r1."

// A receipt says what a check charged. It holds no key, so settling names the keys again. Anyone can
// write one, but it counts only while the store holds a voucher for its exact text.
type receipt struct {
	Nonce    string  `json:"n"`
	At       int64   `json:"t"`          // the store's time
	Degraded bool    `json:"d,omitzero"` // the charges are not all in the keys' own state
	Local    bool    `json:"l,omitzero"` // its voucher is in the process that issued it
	Guesses  []guess `json:"g"`          // one for each charge of the check
}

type guess struct {
	Owner string `json:"o"` // see receipt.owner
	Plan  string `json:"p,omitzero"`
	State uint32 `json:"s,omitzero"` // see stateOf; 0 if nothing was charged
	Cost  int64  `json:"c,omitzero"`
}

func newReceipt(charges []rules.Named, o *rules.Outcome) receipt {
	call, _ := core.Attached(&o.Decision)
	r := receipt{Nonce: rand.Text(), At: call.At, Degraded: call.Degraded, Guesses: make([]guess, len(charges))}
	for i, n := range charges {
		r.Guesses[i] = guess{Owner: r.owner(n), Plan: n.Plan}
	}
	for i, met := range o.Met {
		if g := &r.Guesses[met.Input]; met.Role == rules.Main && o.Results[i].Fits {
			g.State, g.Cost = stateOf(o.Charges[i].Limit), o.Charges[i].Cost()
		}
	}
	return r
}

// owner is a hash of a charge's rule and key, which differs from receipt to receipt.
func (r *receipt) owner(n rules.Named) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %q %q", r.Nonce, n.Rule, n.Key))
	return base64.RawURLEncoding.EncodeToString(sum[:15])
}

// stateOf changes when a reload gives a rule new, empty state, where an earlier guess is not to be corrected.
func stateOf(limit flyball.Limit) uint32 {
	return crc32.ChecksumIEEE(core.DefOf(limit).AppendIdentity(nil)) | 1
}

// decision stands for the check's in settling guess i. Each guess has its own, since two may be to one key.
func (r *receipt) decision(i int) flyball.Decision {
	d := flyball.Decision{Allowed: true}
	core.Attach(&d, core.Receipt{At: r.At, ID: uint64(crc32.ChecksumIEEE([]byte(r.Nonce))) + uint64(i), Degraded: r.Degraded}, nil)
	return d
}

func (r *receipt) String() string {
	data, _ := json.Marshal(r)
	return receiptPrefix + base64.RawURLEncoding.EncodeToString(data)
}

func parseReceipt(text string) (r receipt, err error) {
	encoded, known := strings.CutPrefix(text, receiptPrefix)
	data, err := base64.RawURLEncoding.DecodeString(encoded)
	if !known || err != nil || json.Unmarshal(data, &r) != nil || len(r.Guesses) > MaxCharges {
		return r, errors.New("receipt must be the receipt that a check returned")
	}
	return r, nil
}
