package checkapi

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/flyball/flyball"
	"github.com/flyball/flyball/internal/answer"
	"github.com/flyball/flyball/internal/rules"
)

// Limits on a request.
const (
	MaxBody    = 256 << 10
	MaxCharges = flyball.MaxCharges / 2 // a rule with a ban takes two
)

var tooLarge = answer.Refusal{
	Status: http.StatusRequestEntityTooLarge, Code: "body_too_large", Message: fmt.Sprintf("the body is larger than %d bytes", MaxBody),
}

// A request is the body of any call. A check's receipt asks for one, and a settlement's is one.
type request[R bool | string] struct {
	Receipt R `json:"receipt"`
	Charges []struct {
		Rule string `json:"rule"`
		Key  string `json:"key"`
		Plan string `json:"plan"`
		Cost *int64 `json:"cost"`
	} `json:"charges"`
}

// read returns the parts of r's body. If it cannot, it answers and reports false.
func read[R bool | string](w http.ResponseWriter, r *http.Request) (receipt R, charges []rules.Named, ok bool) {
	var parsed request[R]
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxBody))
	if err == nil {
		err = json.Unmarshal(body, &parsed, json.RejectUnknownMembers(true))
	}
	switch _, isTooLarge := errors.AsType[*http.MaxBytesError](err); {
	case isTooLarge:
		tooLarge.Write(w)
	case len(body) == 0:
		badRequest(errors.New(`the body is empty: send {"charges":[{"rule":"NAME","key":"KEY"}]}`)).Write(w)
	case err != nil:
		badRequest(explain(err)).Write(w)
	case len(parsed.Charges) == 0 || len(parsed.Charges) > MaxCharges:
		badRequest(fmt.Errorf("charges must list 1 to %d charges, not %d", MaxCharges, len(parsed.Charges))).Write(w)
	default:
		for _, charge := range parsed.Charges {
			charges = append(charges, rules.Named(charge))
		}
	}
	return parsed.Receipt, charges, charges != nil
}

var kindWords = map[reflect.Kind]string{
	reflect.Int64: "a whole number", reflect.String: "a string", reflect.Bool: "true or false", reflect.Slice: "a list", reflect.Struct: "an object",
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
