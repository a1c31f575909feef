// Package openapitest holds exchanges with the check API against its OpenAPI description.
package openapitest

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/flyball/flyball/internal/door/checkapi"
)

const schemaInBody = "/content/application~1json/schema"

type response struct {
	Ref     string `json:"$ref"`
	Headers map[string]json.RawMessage
}

var (
	mu       sync.Mutex // It guards the compiler.
	compiler = jsonschema.NewCompiler()
	document struct {
		Paths map[string]struct {
			Post struct{ Responses map[int]response }
		}
		Components struct{ Responses map[string]response }
	}
	load = sync.OnceValue(func() error {
		served := httptest.NewRecorder()
		checkapi.Describe(served, nil)
		tree, err := jsonschema.UnmarshalJSON(strings.NewReader(served.Body.String()))
		return errors.Join(err, compiler.AddResource("openapi.json", tree), json.Unmarshal(served.Body.Bytes(), &document))
	})
)

// Check fails the test unless the description has the response, and the request too if that was judged.
func Check(t testing.TB, path, request string, status int, header http.Header, body string) {
	t.Helper()
	if err := load(); err != nil {
		t.Fatal(err)
	}
	operation := "#/paths/" + strings.ReplaceAll(path, "/", "~1") + "/post"
	described, at := document.Paths[path].Post.Responses[status], operation+"/responses/"+strconv.Itoa(status)
	if described.Ref != "" {
		described, at = document.Components.Responses[strings.TrimPrefix(described.Ref, "#/components/responses/")], described.Ref
	}
	err := validate(at, body)
	if status == http.StatusOK || status == http.StatusTooManyRequests {
		err = errors.Join(err, validate(operation+"/requestBody", request))
	}
	for _, name := range []string{"RateLimit-Limit", "RateLimit-Remaining", "RateLimit-Reset", "Retry-After"} {
		if header.Get(name) != "" && described.Headers[name] == nil {
			err = errors.Join(err, errors.New(name+" is not described"))
		}
	}
	if err != nil {
		t.Errorf("%s answered %d %s: %v", path, status, body, err)
	}
}

func validate(at, text string) error {
	mu.Lock()
	defer mu.Unlock()
	schema, err := compiler.Compile("openapi.json" + at + schemaInBody)
	if err != nil {
		return err
	}
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	return errors.Join(err, schema.Validate(value))
}
