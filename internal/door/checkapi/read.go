package checkapi

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/door"
	"github.com/flyball/flyball/internal/httpx"
	"github.com/flyball/flyball/internal/httpx/buffered"
	"github.com/flyball/flyball/internal/rules"
)

// These bound a request.
const (
	MaxBody    = 256 << 10
	MaxCharges = flyball.MaxCharges / 2 // A rule with a ban makes two charges.

	maxSettlement = 3 * MaxBody // A settlement has the check's charges in its receipt, and again beside it.
)

// A charge is a rules.Named on the wire.
type charge struct {
	Rule string `json:"rule"`
	Key  string `json:"key"`
	Plan string `json:"plan"`
	Cost cost   `json:"cost"`
}

// readCharges returns the charges of a check or a peek, and how long their slots may be held. If it cannot, it
// answers and reports false.
func readCharges(w http.ResponseWriter, r *http.Request, e *rules.Engine) (charges []rules.Named, hold time.Duration, ok bool) {
	var body struct {
		Charges []charge `json:"charges"`
		Hold    *float64 `json:"hold"`
	}
	if !read(w, r, MaxBody, `{"charges":[{"rule":"NAME","key":"KEY"}]}`, &body) {
		return nil, 0, false
	}
	if n := len(body.Charges); n == 0 || n > MaxCharges {
		badRequest(fmt.Errorf("charges must list 1 to %d charges, not %d", MaxCharges, n)).Write(w)
		return nil, 0, false
	}
	for _, c := range body.Charges {
		units, err := c.Cost.under(e, c.Rule)
		if err != nil {
			badRequest(err).Write(w)
			return nil, 0, false
		}
		charges = append(charges, rules.Named{Rule: c.Rule, Key: c.Key, Plan: c.Plan, Cost: units})
	}
	hold, err := holdOf(e, charges, body.Hold)
	if err != nil {
		badRequest(err).Write(w)
	}
	return charges, hold, err == nil
}

// read decodes r's body, which should look like sample. If it cannot, it answers and reports false.
func read[T any](w http.ResponseWriter, r *http.Request, maxSize int64, sample string, into *T) bool {
	sent := door.BodyOfCall(r)
	defer sent.Release()
	body, err := sent.Sent(maxSize)
	if err == nil {
		err = json.Unmarshal(body, into, json.RejectUnknownMembers(true))
	}
	switch unread, _ := errors.AsType[*buffered.Error](err); {
	case errors.Is(err, buffered.ErrNoRoom):
		httpx.Overloaded(time.Second).Write(w)
	case unread != nil && unread.Status == http.StatusRequestEntityTooLarge:
		message := fmt.Sprintf("the body is larger than %d bytes", maxSize)
		httpx.Refusal{Status: unread.Status, Code: unread.Code, Message: message}.Write(w)
	case unread != nil:
		badRequest(errors.New("the body is cut off")).Write(w)
	case len(body) == 0:
		badRequest(errors.New("the body is empty: send " + sample)).Write(w)
	case err != nil:
		badRequest(explain(err)).Write(w)
	}
	return err == nil
}

var kindWords = map[reflect.Kind]string{
	reflect.String: "a string", reflect.Slice: "a list", reflect.Struct: "an object", reflect.Float64: "a number",
}

// explain words a decoding error without Go's types, and without the value, which may be a key.
func explain(err error) error {
	mismatch, isJSON := errors.AsType[*json.SemanticError](err)
	switch {
	case !isJSON:
		return fmt.Errorf("the body is not valid JSON: %.200s", strings.TrimPrefix(err.Error(), "jsontext: "))
	case errors.Is(err, json.ErrUnknownName):
		return fmt.Errorf("unknown field %.200s", mismatch.JSONPointer)
	}
	return fmt.Errorf("%s must be %s", cmp.Or(string(mismatch.JSONPointer), "the body"), kindWords[mismatch.GoType.Kind()])
}
