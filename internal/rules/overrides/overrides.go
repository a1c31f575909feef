// Package overrides is the stored form of operators' bans and changed limits.
package overrides

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"github.com/flyball/flyball/internal/engine/core"
)

// A Kind is what an override does.
type Kind byte

// The kinds. Stored IDs depend on these values.
const (
	Ban Kind = 'b'
	// ClientBan holds under all rules, and spares an organisation or a user name that is spelt like the client.
	ClientBan Kind = 'c'
	Limit     Kind = 'l'
	Forget    Kind = 'f' // It drops a cached client, and its value is no Value.
)

// AllRules in place of a rule's name means every rule.
const AllRules = ""

// ID identifies an override of key under a rule.
func ID(kind Kind, rule, key string) core.OverrideID {
	text := append(make([]byte, 0, 128), byte(kind))
	text = append(text, rule...)
	sum := sha256.Sum256(append(append(text, 0), key...))
	return core.OverrideID(sum[:len(core.OverrideID{})])
}

// A View is a store's overrides, some of which may have ended.
type View map[core.OverrideID]core.Override

// InForce finds an override that has not ended.
func (v View) InForce(kind Kind, rule, key string, now func() time.Time) (core.Override, bool) {
	found, ok := v[ID(kind, rule, key)]
	if !ok || !found.Until.After(now()) {
		return core.Override{}, false
	}
	return found, true
}

const version = 1

// A Value is the JSON in a stored override.
type Value struct {
	Version int    `json:"v"`
	Label   string `json:"label"`
	Rule    string `json:"rule,omitempty"`
	Limit   string `json:"limit,omitempty"` // A ban has none.
}

// Encode returns v in the current format.
func (v Value) Encode() string {
	v.Version = version
	encoded, _ := json.Marshal(v) // Strings always encode.
	return string(encoded)
}

// Decode reads the value of o.
func Decode(o core.Override) (v Value, err error) {
	err = json.Unmarshal([]byte(o.Value), &v)
	if err == nil && v.Version > version {
		err = fmt.Errorf("its format, %d, is that of a later release", v.Version)
	}
	return v, err
}
