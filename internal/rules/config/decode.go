package config

import (
	"iter"
	"path/filepath"
	"reflect"
	"slices"
	"sync"

	"go.yaml.in/yaml/v3"
)

// A decoder fills Go values from YAML, and reports every value that does not fit.
type decoder struct {
	dir string // It is the file's directory.
}

// A shape is a type that can be written in more than one way.
type shape interface {
	decode(d *decoder, p place)
}

// fail reports that the value at p could not be read.
func (*decoder) fail(p place, format string, args ...any) {
	if r := p.report; len(r.errors) <= MaxProblems {
		r.errors, r.unread = append(r.errors, p.problem(format, args)), append(r.unread, p.field)
	}
}

func (d *decoder) value(p place, v reflect.Value) {
	if len(p.report.errors) > MaxProblems {
		return
	}
	if isNull(p.node) {
		d.fail(p, "has no value: give one, or remove it")
		return
	}
	if custom, ok := v.Addr().Interface().(shape); ok {
		custom.decode(d, p)
		return
	}
	switch parse := parserOf(v.Type()); {
	case parse != nil:
		d.scalar(p, func(text string) error { return parse(text, v) })
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.value(p, v.Elem())
	case v.Kind() == reflect.Slice && isRulesByName(p):
		d.fail(p, `is a list: start each rule with "- name: NAME"`)
	case v.Kind() == reflect.Slice:
		items := itemsOf(p)
		v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
		for i, item := range items {
			d.value(item, v.Index(i))
		}
	case v.Kind() == reflect.Map:
		d.mapping(p, v)
	default:
		d.fields(p, v)
	}
}

// isRulesByName reports whether p holds the rules as a mapping from their names.
func isRulesByName(p place) bool {
	return p.field == "rules" && p.node.Kind == yaml.MappingNode && len(p.node.Content) > 0 &&
		p.at("name").node == nil && p.node.Content[1].Kind == yaml.MappingNode
}

// itemsOf returns the items of a list, or a lone value as the only one.
func itemsOf(p place) []place {
	if p.node.Kind != yaml.SequenceNode {
		return []place{p}
	}
	items := make([]place, len(p.node.Content))
	for i := range items {
		items[i] = p.index(i)
	}
	return items
}

// entries yields the keys of a mapping with the places of their values.
func (d *decoder) entries(p place) iter.Seq2[string, place] {
	return func(yield func(string, place) bool) {
		if p.node.Kind != yaml.MappingNode {
			d.fail(p, "needs fields, written as name: value")
			return
		}
		for entry := range slices.Chunk(p.node.Content, 2) {
			key := entry[0]
			if key.Kind != yaml.ScalarNode {
				d.fail(place{p.report, p.field, key, key.Line}, "has a list or mapping where a name belongs")
			} else if !yield(key.Value, p.child(key.Value, entry[1], key.Line)) {
				return
			}
		}
	}
}

func (d *decoder) mapping(p place, v reflect.Value) {
	v.Set(reflect.MakeMap(v.Type()))
	for name, entry := range d.entries(p) {
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		if err := parserOf(key.Type())(name, key); err != nil {
			d.fail(entry, "%v", err)
		} else if v.MapIndex(key).IsValid() {
			d.fail(entry, "is given twice")
		} else {
			d.value(entry, value)
			v.SetMapIndex(key, value)
		}
	}
}

// A field is one that a file may set.
type field struct {
	name           string
	index          []int
	path, required bool
}

var fieldCache sync.Map // It maps a reflect.Type to its []field.

func fieldsOf(t reflect.Type) []field {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.([]field)
	}
	var fields []field
	for _, f := range reflect.VisibleFields(t) {
		if name := f.Tag.Get("yaml"); name != "" && name != "-" && !f.Anonymous {
			fields = append(fields, field{name, f.Index, f.Tag.Get("path") != "", f.Tag.Get("required") != ""})
		}
	}
	fieldCache.Store(t, fields)
	return fields
}

func (d *decoder) fields(p place, v reflect.Value) {
	fields := fieldsOf(v.Type())
	if p.node.Kind != yaml.MappingNode {
		d.fail(p, "needs fields, written like {%s: ...}", fields[0].name)
		return
	}
	lines := make([]int, len(fields)) // Each is the line on which a field was given.
	for key, entry := range d.entries(p) {
		name := fieldName(key)
		i := slices.IndexFunc(fields, func(f field) bool { return f.name == name })
		if i < 0 {
			d.unknownField(p, entry, name, fields)
			continue
		}
		if name != key {
			entry = p.child(name, entry.node, entry.line)
		}
		if lines[i] != 0 {
			d.fail(entry, "is given twice, first on line %d", lines[i])
			continue
		}
		lines[i] = max(entry.line, 1)
		d.field(entry, fields[i], v.FieldByIndex(fields[i].index))
	}
	for i, f := range fields {
		if f.required && lines[i] == 0 && !p.at(f.name).unread() {
			d.fail(p.at(f.name), "is missing")
		}
	}
}

func (d *decoder) field(p place, f field, v reflect.Value) {
	d.value(p, v)
	switch {
	case f.required && (v.Kind() == reflect.String || v.Kind() == reflect.Slice) && v.Len() == 0 && !p.unread():
		d.fail(p, "is empty")
	case f.path && v.String() != "" && !filepath.IsAbs(v.String()):
		v.SetString(filepath.Join(d.dir, v.String()))
	}
}

// otherWords are what other tools call our fields.
var otherWords = map[string]string{
	"rate": "limit", "requests": "limit", "max": "limit", "quota": "limit",
	"path": "match", "paths": "match", "route": "match", "routes": "match",
	"exclude": "except", "by": "key", "per": "key", "dry_run": "shadow", "concurrency": "concurrent",
	"plans": "when", "headers": "when", "redis": "store", "upstream": "gateway", "listen": "gateway", "port": "listen",
	"allow": "exempt", "allowlist": "exempt", "whitelist": "exempt", "deny": "block", "denylist": "block", "blacklist": "block",
	"duration": "for", "key": "key_sha256", "api_key": "key_sha256", "tier": "plan", "limits": "rules",
}

// partsOfFields are what people write as fields of their own.
var partsOfFields = map[string]struct{ field, example string }{
	"period": {"limit", "100/min"}, "window": {"limit", "100/min"}, "interval": {"limit", "100/min"},
	"method": {"match", "POST /login"}, "methods": {"match", "[PUT /users/, DELETE /users/]"}, "host": {"match", "api.example/"},
	"limit": {"rules", "[{name: api, limit: 100/min}]"},
}

func (d *decoder) unknownField(parent, p place, name string, fields []field) {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	if within, ok := partsOfFields[name]; ok && slices.Contains(names, within.field) {
		d.fail(p, "unknown field: it is part of %s, as in %[1]s: %s", within.field, within.example)
		p.report.unread = append(p.report.unread, parent.at(within.field).field)
		return
	}
	meant := otherWords[name]
	if !slices.Contains(names, meant) {
		meant = nearest(name, names)
	}
	if meant == "" {
		d.fail(p, "unknown field: %s", suggest(name, names...))
		return
	}
	d.fail(p, "unknown field: did you mean %q?", meant)
	if intended := parent.at(meant); intended.node == nil {
		p.report.unread = append(p.report.unread, intended.field)
	}
}
