package config

import (
	"encoding/json"
	"net/url"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/flyball/flyball"
)

// The schemas are generated here, so that the binary does not carry the generator. They describe
// the canonical spelling of fields and words: the loader forgives more, and checks more.

type schema = map[string]any

func anyOf(choices ...schema) schema { return schema{"anyOf": choices} }

func textLike(pattern string, examples ...string) schema {
	s := schema{"type": "string", "pattern": pattern + `|\$\{`}
	if examples != nil {
		s["examples"] = examples
	}
	return s
}

func oneOfWords[S ~string](words ...S) schema { return anyOf(schema{"enum": words}, fromVariable) }

func mapOf(value schema) schema { return schema{"type": "object", "additionalProperties": value} }

func oneOrMany(item schema) schema { return anyOf(schema{"type": "array", "items": item}, item) }

var (
	fromVariable = schema{"type": "string", "pattern": `\$\{`}
	amountSchema = anyOf(schema{"type": "integer", "minimum": 0, "maximum": 1e12}, textLike(`^\d`))
	rateSchema   = textLike(`^[$€£]?\d.*[/ pP].*[A-Za-z]$|^unlimited$`, "100/min", "10k/hour", "$5/month", "unlimited")
	moneySchema  = anyOf(schema{"type": "number", "minimum": 0, "maximum": 1e12}, textLike(`^[$€£]?\d`))
	slotsSchema  = anyOf(amountSchema, schema{"const": "unlimited"})

	scalarSchemas = map[reflect.Type]schema{
		reflect.TypeFor[Rate]():                rateSchema,
		reflect.TypeFor[Quantity]():            moneySchema,
		reflect.TypeFor[Slots]():               slotsSchema,
		reflect.TypeFor[Multiple]():            anyOf(amountSchema, schema{"enum": []any{"off", false}}),
		reflect.TypeOf(day):                    textLike(`^\d.*[A-Za-z]$`, "100ms", "15m", "7d"),
		reflect.TypeFor[CycleStart]():          anyOf(schema{"type": "integer"}, textLike(`^\d`, "2027-01-31", "2027-01-31T09:30:00Z")),
		reflect.TypeFor[Size]():                anyOf(schema{"type": "integer"}, textLike(`^\d`, "512KiB", "8MiB")),
		reflect.TypeFor[Layer]():               oneOfWords(layers...),
		reflect.TypeFor[Dialect]():             oneOfWords(dialects...),
		reflect.TypeFor[flyball.Algorithm]():   oneOfWords(algorithms...),
		reflect.TypeFor[flyball.FailureMode](): oneOfWords(failureModes...),
		reflect.TypeFor[*url.URL]():            textLike(`^\w+://`),
		reflect.TypeFor[KeyHash]():             {"type": "string", "pattern": `^[0-9A-Fa-f]{64}$`},
		reflect.TypeFor[Settle]():              oneOrMany(textLike(`^llm$|^bytes|^(json|header|trailer):.`, "llm", "json:usage.total_tokens", "bytes")),
		reflect.TypeFor[TokenPrice]():          moneySchema,
		reflect.TypeFor[Cost]():                anyOf(moneySchema, textLike(`^items$|^body:.`), mapOf(moneySchema)),
		reflect.TypeFor[Count]():               oneOrMany(anyOf(schema{"type": "integer", "minimum": 100, "maximum": 599}, textLike(`^[1-5](\d\d|xx)$|^header:.`))),
		reflect.TypeFor[KeyPart]():             textLike(`^(`+alternatives(bareKeys)+`)$|^(`+alternatives(namedKeys)+`):.`, "client", "ip", "global", "attr:org", "header:X-Team"),
	}
)

func alternatives(kinds []KeyKind) (pattern string) {
	for _, kind := range kinds {
		pattern += "|" + string(kind)
	}
	return pattern[1:]
}

func schemaOf(t *testing.T, of reflect.Type) schema {
	switch kind := of.Kind(); {
	case scalarSchemas[of] != nil:
		return scalarSchemas[of]
	case of == reflect.TypeFor[Store]():
		return anyOf(objectSchema(t, of), oneOfWords("memory"))
	case of == reflect.TypeFor[Log]():
		return anyOf(objectSchema(t, of), oneOfWords("stdout"))
	case of == reflect.TypeFor[Share]():
		return textLike(`^\d+ ?%$`, "80%", "100%")
	case of == reflect.TypeFor[Prices]():
		return anyOf(schema{"type": "string"}, mapOf(objectSchema(t, reflect.TypeFor[ModelPrice]())))
	case of == reflect.TypeFor[Allowance]():
		return anyOf(rateSchema, slotsSchema, objectSchema(t, of))
	case strings.HasPrefix(of.Name(), "PerPlan["):
		return anyOf(schemaOf(t, of.Elem()), mapOf(schemaOf(t, of.Elem())))
	case kind == reflect.Bool:
		return anyOf(schema{"type": "boolean"}, fromVariable)
	case kind == reflect.Int || kind == reflect.Int64:
		return amountSchema
	case of == reflect.TypeFor[string]():
		return schema{"type": []string{"string", "number"}}
	case parserOf(of) != nil:
		return schema{"type": "string"}
	case kind == reflect.Pointer:
		return schemaOf(t, of.Elem())
	case kind == reflect.Map:
		return mapOf(schemaOf(t, of.Elem()))
	case kind == reflect.Slice && parserOf(of.Elem()) == nil:
		return schema{"type": "array", "items": schemaOf(t, of.Elem())}
	case kind == reflect.Slice:
		return oneOrMany(schemaOf(t, of.Elem()))
	}
	return objectSchema(t, of)
}

func objectSchema(t *testing.T, of reflect.Type) schema {
	properties, required := schema{}, []string{}
	for _, f := range fieldsOf(of) {
		declared := of.FieldByIndex(f.index)
		property := schema{"description": declared.Tag.Get("doc")}
		if property["description"] == "" {
			t.Errorf("%s.%s has no doc tag", of, declared.Name)
		}
		for name, value := range schemaOf(t, declared.Type) {
			property[name] = value
		}
		if properties[f.name] = property; f.required {
			required = append(required, f.name)
		}
	}
	return schema{"type": "object", "properties": properties, "required": required, "additionalProperties": false}
}

func TestSchemasAreCurrent(t *testing.T) {
	for name, of := range map[string]reflect.Type{"policy": reflect.TypeFor[File](), "clients": reflect.TypeFor[[]ClientEntry]()} {
		s := schemaOf(t, of)
		s["$schema"], s["title"] = "http://json-schema.org/draft-07/schema#", "flyball "+name
		encoded, err := json.MarshalIndent(s, "", "  ")
		must(t, err)
		expectFile(t, "../../../schema/"+name+".json", string(encoded)+"\n")
	}
}

func validator(t *testing.T, name string) func(content string) error {
	compiled, err := jsonschema.NewCompiler().Compile("../../../schema/" + name + ".json")
	must(t, err)
	return func(content string) error {
		var value any
		must(t, yaml.Unmarshal([]byte(content), &value))
		return compiled.Validate(value)
	}
}

func glob(t *testing.T, patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(pattern)
		if paths = append(paths, matches...); matches == nil {
			t.Errorf("no file matches %s", pattern)
		}
	}
	return paths
}

func TestSchemasAcceptEveryExample(t *testing.T) {
	validate := validator(t, "policy")
	for _, path := range glob(t, "testdata/v1/*.yaml", "../../tool/setup/starter*.yaml", "../../../examples/policies/*.yaml") {
		if content := read(t, path); !strings.Contains(content, "key_sha256") {
			if err := validate(content); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
	example := regexp.MustCompile("(?ms)(<!-- from: \\S+ -->\\s*)?^```yaml\r?\n(.*?)^```")
	for _, path := range glob(t, "../../../*.md", "../../../docs/*.md", "../../../docs/*/*.md") {
		for _, match := range example.FindAllStringSubmatch(read(t, path), -1) {
			if match[1] != "" { // an excerpt of another file
				continue
			}
			if err := validate(match[2]); err != nil {
				t.Errorf("%s: %v, in:\n%s", path, err, match[2])
			}
		}
	}
	must(t, validator(t, "clients")(read(t, "../clients/testdata/v1/clients.yaml")))
}

func TestSchemaRefusesMistakes(t *testing.T) {
	validate := validator(t, "policy")
	for _, content := range []string{
		rule("limt: 1/s"), rule("limit: 5"), rule("limit: 5/60"), rule("limit: -5/s"), rule("key: cleint"), rule("algorithm: gcra"),
		rule("ban: {after: 3}"), rule("count: 4011"), "rules: [{limit: 1/s}]", top("store: redis"), top("gateway: {upstream: 'http://u'}"),
	} {
		if validate(content) == nil {
			t.Errorf("accepted:\n%s", content)
		}
	}
}

func TestDocsNameEveryField(t *testing.T) {
	pages := read(t, "../../../docs/reference/policy.md") + read(t, "../../../docs/reference/clients.md") +
		read(t, "../../../docs/reference/llm.md")
	var visit func(of reflect.Type)
	visit = func(of reflect.Type) {
		if slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map}, of.Kind()) {
			visit(of.Elem())
		} else if of.Kind() == reflect.Struct {
			for _, f := range fieldsOf(of) {
				if !regexp.MustCompile("[`.]" + f.name + "[`.]").MatchString(pages) {
					t.Errorf("the docs leave out %s of %s", f.name, of)
				}
				visit(of.FieldByIndex(f.index).Type)
			}
		}
	}
	visit(reflect.TypeFor[File]())
	visit(reflect.TypeFor[ClientEntry]())
	visit(reflect.TypeFor[ModelPrice]())
}
