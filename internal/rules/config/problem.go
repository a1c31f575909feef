package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// MaxProblems is how many problems one file reports before giving up.
const MaxProblems = 100

// A Problem is one error or warning. A File built in code has no Path or Line.
type Problem struct {
	Path    string
	Line    int
	Field   string // It is a path, such as rules[2].limit.
	Message string

	// FailsCheck marks a warning that "flyball check" takes for an error.
	FailsCheck bool
}

func (p Problem) String() string {
	place := p.Path
	if p.Line > 0 {
		place += ":" + strconv.Itoa(p.Line)
	}
	return strings.Join(slices.DeleteFunc([]string{place, p.Field, p.Message}, func(s string) bool { return s == "" }), ": ")
}

// Problems is the error of this package: everything that is wrong with a file, one problem a line.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// A report gathers the problems of one file.
type report struct {
	path     string
	errors   Problems
	warnings []Problem
	expanded map[string]string // It holds the variables that the file uses, and is nil where ${NAME} is plain text.
	unread   []string          // These fields could not be decoded, so validation says nothing more of them.
}

func (r *report) err() error {
	if len(r.errors) == 0 {
		return nil
	}
	slices.SortStableFunc(r.errors, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	if len(r.errors) > MaxProblems {
		return append(r.errors[:MaxProblems], Problem{Path: r.path, Message: "too many errors; the rest are left out"})
	}
	return r.errors
}

// A place is a field of the file, at which problems are reported.
type place struct {
	report *report
	field  string
	node   *yaml.Node // It is nil if the file lacks the field.
	line   int        // It is the line of the field, or else of the nearest one around it.
}

// at returns the place of a field within p.
func (p place) at(field string) place {
	inner := p.child(field, nil, p.line)
	if p.node == nil || p.node.Kind != yaml.MappingNode {
		return inner
	}
	for i := 0; i+1 < len(p.node.Content); i += 2 {
		if key := p.node.Content[i]; key.Value == field || fieldName(key.Value) == field {
			inner.node, inner.line = p.node.Content[i+1], key.Line
			break
		}
	}
	return inner
}

func (p place) child(field string, node *yaml.Node, line int) place {
	if p.field != "" {
		field = p.field + "." + field
	}
	return place{p.report, field, node, line}
}

// index returns the place of a list's item, which is p itself where a lone value stands for the list.
func (p place) index(i int) place {
	if p.node != nil && p.node.Kind != yaml.SequenceNode {
		return p
	}
	item := place{p.report, p.field + "[" + strconv.Itoa(i) + "]", p.node, p.line}
	if p.node != nil && i < len(p.node.Content) {
		item.node, item.line = p.node.Content[i], p.node.Content[i].Line
	}
	return item
}

// problem writes ${NAME} wherever an argument holds the value of a variable, which may be a secret.
func (p place) problem(format string, args []any) Problem {
	const shortestSecret = 4
	for i, arg := range args {
		if text, isText := arg.(string); isText {
			for name, value := range p.report.expanded {
				if len(value) >= shortestSecret {
					text = strings.ReplaceAll(text, value, "${"+name+"}")
				}
			}
			args[i] = text
		}
	}
	return Problem{Path: p.report.path, Line: p.line, Field: shorten(p.field), Message: shorten(fmt.Sprintf(format, args...))}
}

// shorten keeps a long or unprintable value from spoiling a message.
func shorten(text string) string {
	const kept = 200
	if len(text) > 3*kept {
		text = strings.ToValidUTF8(text[:kept]+"..."+text[len(text)-kept:], "")
	}
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}

// errorf reports an error, unless it may only follow from a value that could not be read.
func (p place) errorf(format string, args ...any) {
	if len(p.report.errors) <= MaxProblems && !p.unread() {
		p.report.errors = append(p.report.errors, p.problem(format, args))
	}
}

func (p place) warnf(format string, args ...any) {
	p.report.warnings = append(p.report.warnings, p.problem(format, args))
}

// failCheck reports a mistake that must not stop a server, because policies that have it were once valid.
func (p place) failCheck(err error) {
	problem := p.problem("%v", []any{err})
	problem.FailsCheck = true
	p.report.warnings = append(p.report.warnings, problem)
}

// unread reports whether decoding failed at, within or around p.
func (p place) unread() bool {
	within := func(inner, outer string) bool {
		rest, ok := strings.CutPrefix(inner, outer)
		return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
	}
	return slices.ContainsFunc(p.report.unread, func(field string) bool { return within(field, p.field) || within(p.field, field) })
}

// fieldName forgives a field's letter case, and hyphens for underscores.
func fieldName(key string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(key)), "-", "_")
}
