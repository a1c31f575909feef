package checkapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"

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

// read decodes the body into request, of which charges is a field. If it cannot, it answers and reports false.
func read[T any](w http.ResponseWriter, r *http.Request, request *T, charges *[]rules.Named) bool {
	err := decode(http.MaxBytesReader(w, r.Body, MaxBody), request)
	switch _, isTooLarge := errors.AsType[*http.MaxBytesError](err); {
	case isTooLarge:
		tooLarge.Write(w)
	case err != nil:
		badRequest(explain(err)).Write(w)
	case len(*charges) == 0 || len(*charges) > MaxCharges:
		badRequest(fmt.Errorf("charges must list 1 to %d charges, not %d", MaxCharges, len(*charges))).Write(w)
	default:
		return true
	}
	return false
}

func decode[T any](body io.Reader, request *T) error {
	decoder := json.NewDecoder(body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(request); err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return cmp.Or(err, errors.New("more follows the first object"))
	}
	return nil
}

var kindWords = map[reflect.Kind]string{
	reflect.Int64: "a whole number", reflect.String: "a string", reflect.Bool: "true or false", reflect.Slice: "a list", reflect.Struct: "an object",
}

// explain words a decoding error without Go's types, and without the value, which may be a key.
func explain(err error) error {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s must be %s", cmp.Or(strings.ToLower(mismatch.Field), "the body"), kindWords[mismatch.Type.Kind()])
	}
	if errors.Is(err, io.EOF) {
		return errors.New(`the body is empty: send {"charges":[{"rule":"NAME","key":"KEY"}]}`)
	}
	return fmt.Errorf("the body is not the JSON expected: %.200s", strings.TrimPrefix(err.Error(), "json: "))
}
