package config

import (
	"encoding"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"reflect"
	"regexp"
	"strings"
	"time"
	_ "time/tzdata" // Containers and Windows often have no zone files.

	"go.yaml.in/yaml/v3"

	"github.com/flyball/flyball/internal/httpx/clientaddr"
	"github.com/flyball/flyball/internal/rules/route"
)

// A parser sets v from text.
type parser func(text string, v reflect.Value) error

func parserFor[T any](parse func(string) (T, error)) parser {
	return func(text string, v reflect.Value) error {
		value, err := parse(text)
		v.Set(reflect.ValueOf(value).Convert(v.Type()))
		return err
	}
}

var (
	parsersByType = map[reflect.Type]parser{
		reflect.TypeFor[time.Duration]():  parserFor(ParseDuration),
		reflect.TypeFor[*time.Location](): parserFor(parseZone),
		reflect.TypeFor[*url.URL]():       parserFor(parseURL),
		reflect.TypeFor[netip.Prefix]():   parserFor(clientaddr.ParsePrefix),
		reflect.TypeFor[route.Pattern]():  parserFor(route.Parse),
	}
	parsersByKind = map[reflect.Kind]parser{
		reflect.String: func(text string, v reflect.Value) error { v.SetString(text); return nil },
		reflect.Bool:   parserFor(parseBool),
		reflect.Int:    parserFor(ParseAmount),
		reflect.Int64:  parserFor(ParseAmount),
	}
)

// parserOf returns nil unless t is written as one value.
func parserOf(t reflect.Type) parser {
	if parse := parsersByType[t]; parse != nil {
		return parse
	}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
		return func(text string, v reflect.Value) error {
			return v.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(text))
		}
	}
	return parsersByKind[t.Kind()]
}

// scalar hands the text at p to parse. What a variable held never reaches a message.
func (d *decoder) scalar(p place, parse func(text string) error) {
	if p.node.Kind != yaml.ScalarNode {
		if p.node.Kind == yaml.MappingNode && len(p.node.Content) == 2 {
			d.fail(p, "needs a single value: if it has a colon, put no space after that")
		} else {
			d.fail(p, "needs a single value, not a list or mapping")
		}
		return
	}
	text := p.node.Value
	if p.report.expanded != nil && strings.Contains(text, "${") {
		expanded, err := expand(text, p.report.expanded)
		if err != nil {
			d.fail(p, "%v", err)
		} else if parse(expanded) != nil {
			d.fail(p, "is not valid with the value of %s, which is not shown", strings.Join(variable.FindAllString(text, -1), ", "))
		}
	} else if err := parse(text); err != nil {
		d.fail(p, "%v", err)
	}
}

var variable = regexp.MustCompile(`\$\$\{|\$\{(?:([A-Za-z_]\w*)(:-[^}]*)?\})?`)

// expand replaces ${NAME} and ${NAME:-default} from the environment, and $${ by ${. It notes in used what it took.
func expand(text string, used map[string]string) (string, error) {
	var faults []string
	expanded := variable.ReplaceAllStringFunc(text, func(match string) string {
		parts := variable.FindStringSubmatch(match)
		name, fallback := parts[1], parts[2]
		value, set := os.LookupEnv(name)
		switch {
		case match == "$${":
			return "${"
		case name == "":
			faults = append(faults, "write a variable as ${NAME}, and a plain ${ as $${")
		case value != "":
			used[name] = value
			return value
		case fallback != "":
			return fallback[len(":-"):]
		case set:
			faults = append(faults, fmt.Sprintf("the environment variable %s is empty: set it, or write ${%[1]s:-} to allow that", name))
		default:
			faults = append(faults, fmt.Sprintf("the environment variable %s is not set: set it, or write ${%[1]s:-default}", name))
		}
		return ""
	})
	if faults != nil {
		return "", errors.New(strings.Join(faults, "; "))
	}
	return expanded, nil
}

func parseBool(text string) (bool, error) {
	switch fold(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}

// parseURL keeps the text out of its error, since a URL may hold a password.
func parseURL(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Host == "" && u.Scheme != "unix" {
		return nil, errors.New("needs a URL with a scheme and a host, such as http://127.0.0.1:9000")
	}
	return u, nil
}

func parseZone(text string) (*time.Location, error) {
	name := strings.TrimSpace(text)
	switch fold(name) {
	case "utc":
		return time.UTC, nil
	case "local", "":
		return nil, errors.New("name the zone, such as Europe/Berlin, so that every instance agrees")
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("unknown time zone %q: write it like UTC or America/New_York, capitals included", text)
	}
	return zone, nil
}
