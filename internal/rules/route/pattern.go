// Package route matches requests against patterns in the syntax of http.ServeMux.
//
// Frameworks disagree on what a path means, so a request is read in every way that one of them
// might read it. A [Table] finds the patterns that any reading matches, which is right for a
// limit. [Pattern.Covers] asks that all readings match, which is right for an exemption.
package route

import (
	"cmp"
	"errors"
	"fmt"
	"go/token"
	"net/url"
	"slices"
	"strings"
)

// A Pattern is "[METHOD ][HOST]/[PATH]". A path that ends in a slash covers all below it, {name}
// stands for one segment, {name...} for the rest, and {$} for the end.
type Pattern struct {
	text     string
	method   string
	host     string
	segments []segment
	subtree  bool
	rest     string // It is the name of a final {name...}.
	slashEnd bool   // The pattern ends in {$}.
}

type segment struct {
	wildcard string
	literal  string // It is decoded.
	folded   string // It is the literal as it stands in a reading.
}

// Parse reads a pattern. Its error says what to write instead, and does not repeat the pattern.
func Parse(text string) (Pattern, error) {
	var p Pattern
	fields := strings.Fields(text)
	switch {
	case len(fields) == 0:
		return Pattern{}, errors.New("the route is empty")
	case len(fields) > 2:
		return Pattern{}, errors.New("a route is one optional method and one path, such as POST /login")
	case len(fields) == 2:
		p.method = strings.ToUpper(fields[0])
		if p.method == "ALL" || p.method == "ANY" || strings.Trim(p.method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_") != "" {
			return Pattern{}, fmt.Errorf("%q is not a method: give one, such as POST, or none for all", fields[0])
		}
	}
	host, path, found := strings.Cut(fields[len(fields)-1], "/")
	if !found {
		return Pattern{}, errors.New("the route has no path: a path starts with /, and / alone covers every path")
	}
	if err := cmp.Or(checkHost(host), p.parsePath(path)); err != nil {
		return Pattern{}, err
	}
	p.text, p.host = strings.Join(fields, " "), string(appendHost(nil, host))
	return p, nil
}

// MustParse is Parse for constants.
func MustParse(text string) Pattern {
	p, err := Parse(text)
	if err != nil {
		panic(fmt.Sprintf("route %q: %v", text, err))
	}
	return p
}

func checkHost(host string) error {
	switch {
	case host == "":
	case strings.HasSuffix(host, ":"):
		return fmt.Errorf("leave out %s//: a route is [METHOD ][HOST]/PATH", host)
	case strings.ContainsAny(host, "{}*"):
		return errors.New("a host cannot have wildcards, and a path starts with /")
	case withoutPort(host) != host:
		return errors.New("leave out the port: a host matches on every port")
	case !strings.ContainsAny(host, ".[") && !strings.EqualFold(host, "localhost"):
		return fmt.Errorf("a path starts with /: write /%s/..., or %s./... if that is a host", host, host)
	}
	return nil
}

func (p *Pattern) parsePath(path string) error {
	parts := strings.Split(path, "/")
	for i, part := range parts {
		last := i == len(parts)-1
		name, isWildcard := strings.CutPrefix(part, "{")
		name, isClosed := strings.CutSuffix(name, "}")
		name, isRest := strings.CutSuffix(name, "...")
		switch {
		case part == "" && last:
			p.subtree = true
		case !strings.ContainsAny(part, "{}"):
			literal, err := parseLiteral(part)
			if err != nil {
				return err
			}
			p.segments = append(p.segments, literal)
		case !isWildcard || !isClosed:
			return fmt.Errorf("%q: a wildcard is a whole segment, such as /{id}/", part)
		case (part == "{$}" || isRest) && !last:
			return fmt.Errorf("%s must end the path", part)
		case part == "{$}":
			p.slashEnd = true
		case !token.IsIdentifier(name) && !token.IsKeyword(name):
			return fmt.Errorf("%s: a wildcard's name has only letters, digits and _", part)
		case p.HasWildcard(name):
			return fmt.Errorf("two wildcards are named %q", name)
		case isRest:
			p.subtree, p.rest = true, name
		default:
			p.segments = append(p.segments, segment{wildcard: name})
		}
	}
	return nil
}

func parseLiteral(part string) (segment, error) {
	literal, err := url.PathUnescape(part)
	switch {
	case err != nil:
		return segment{}, fmt.Errorf("%w: write a percent sign as %%25", err)
	case literal == "" || literal == "." || literal == "..":
		return segment{}, errors.New("the path has a doubled slash or a dot segment")
	case literal == "/": // ServeMux reads it as {$}.
		return segment{}, fmt.Errorf("a segment of only %s is ambiguous: end the path in /{$} to match a final slash", part)
	case strings.Contains(part, "*"):
		return segment{}, errors.New("* is not a wildcard: end the path in / to cover all below it, or write {name} for one segment")
	case part[0] == ':':
		return segment{}, fmt.Errorf("%s is not a wildcard: write {%s}", part, part[1:])
	case strings.ContainsAny(part, "?#"):
		return segment{}, errors.New("a route cannot have a query or a fragment")
	}
	return segment{literal: literal, folded: string(appendDecoded(nil, []byte(part)))}, nil
}

// String returns the pattern as it was written.
func (p Pattern) String() string { return p.text }

// Method returns the pattern's method in upper case, or "" if it matches all.
func (p Pattern) Method() string { return p.method }

// Host returns the pattern's host in lower case, or "" if it matches all.
func (p Pattern) Host() string { return p.host }

// Subtree reports whether the pattern ends in a slash, and so covers all below it.
func (p Pattern) Subtree() bool { return p.subtree && p.rest == "" }

// Example sets r to a request that the pattern matches, and as few others as can be.
func (p Pattern) Example(r *Request) error {
	const unlikely = "~~"
	var path strings.Builder
	for _, s := range p.segments {
		path.WriteString("/" + url.PathEscape(cmp.Or(s.literal, unlikely)))
	}
	if p.subtree {
		path.WriteString("/" + unlikely)
	}
	return r.Set(cmp.Or(p.method, unlikely), p.host, path.String())
}

// HasWildcard reports whether the pattern has {name} or {name...}.
func (p Pattern) HasWildcard(name string) bool {
	return name != "" && (p.rest == name || slices.ContainsFunc(p.segments, func(s segment) bool { return s.wildcard == name }))
}
