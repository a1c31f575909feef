package accesslog

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A template is the layout of a line, from a server's configuration.
type template struct {
	start      string // It is the text before the first variable.
	variables  []variable
	names      []string // They are the variables' names.
	timeLayout string   // It is set if the time has a form of the user's own.
	hasRequest bool
}

// A variable is a value in a line, under its name in nginx, and the text that follows it.
type variable struct {
	name    string
	then    string
	example string // It is a sample value, for a variable that may itself hold the text that follows.
	sources []int
	inner   int  // The value holds that text this many times.
	toSlash bool // A path follows at once.
}

var examples = map[string]string{"time_local": "02/Jan/2006:15:04:05 -0700", "time_iso8601": "2006-01-02T15:04:05"}

func (t *template) addText(text string) {
	if n := len(t.variables); n > 0 {
		t.variables[n-1].then += text
	} else {
		t.start += text
	}
}

func (t *template) addVariable(name string) {
	t.variables = append(t.variables, variable{name: name, example: examples[name]})
}

// bind finds what each variable supplies, and where it ends.
func (t *template) bind(s *schema) error {
	var bound []variable
	for _, v := range t.variables {
		v.sources = s.sourcesNamed(v.name)
		if v.name == "request" { // In a template this is surely the request line, and so better than a rewritten $uri.
			v.sources = append(v.sources, s.sourcesNamed("request_line")...)
			t.hasRequest = true
		}
		if len(bound) > 0 && bound[len(bound)-1].then == "" {
			switch last := &bound[len(bound)-1]; {
			case v.name == "request_uri" || v.name == "uri":
				last.toSlash = true
			case slices.Contains([]string{"is_args", "args", "query_string"}, v.name) || v.sources == nil && last.sources == nil:
				last.then = v.then
				continue
			default:
				return fmt.Errorf("nothing stands between %s and %s, so they cannot be told apart", last.name, v.name)
			}
		}
		bound = append(bound, v)
	}
	t.variables = bound
	hasTime := false
	for i := range bound {
		v := &bound[i]
		if v.name == "request" && v.then == " " {
			v.example = "GET / HTTP/1.1"
		}
		if v.then != "" {
			v.inner = strings.Count(v.example, v.then)
		}
		t.names = append(t.names, v.name)
		hasTime = hasTime || s.supplies(v.sources, timeField)
	}
	if !hasTime {
		return errors.New("it has no time, such as $time_local, $time_iso8601, $msec or %t")
	}
	return nil
}

// length returns the length of the variable's value at the start of text, or -1.
func (v *variable) length(text string) int {
	switch {
	case v.toSlash:
		return strings.IndexByte(text, '/')
	case v.then == "":
		return len(text)
	}
	for at, inner := 0, v.inner; ; at++ {
		next := strings.Index(text[at:], v.then)
		if next < 0 {
			return -1
		}
		at += next
		switch value := text[:at]; {
		case v.then[0] == '"' && (at-len(strings.TrimRight(value, `\`)))%2 == 1: // The quote is escaped.
		case v.then == " " && continuesList(value, text[at:]):
		case inner > 0:
			inner--
		default:
			return at
		}
	}
}

// continuesList reports whether a space is within one of nginx's lists, such as "a, b : c".
func continuesList(before, after string) bool {
	return strings.HasSuffix(before, ",") || strings.HasSuffix(before, " :") || strings.HasPrefix(after, " : ")
}

var errNotTemplate = errors.New("it does not fit --log-format")

func (p *parser) parseTemplate(line string) error {
	t := p.template
	rest, found := strings.CutPrefix(line, t.start)
	if !found {
		return errNotTemplate
	}
	p.names, p.cells = t.names, p.cells[:0]
	for i := range t.variables {
		v := &t.variables[i]
		n := v.length(rest)
		if n < 0 {
			return fmt.Errorf("%w, which has %q after %s", errNotTemplate, v.then, v.name)
		}
		p.cells = append(p.cells, rest[:n])
		if v.sources != nil {
			p.offer(v.sources, unescape(rest[:n]))
		}
		rest = rest[n+len(v.then):]
	}
	if !isStatus(p.values[Status]) {
		return fmt.Errorf("%w: its status is not a number", errNotTemplate)
	}
	p.finishNamed()
	if t.hasRequest && p.values[Method] == "" {
		return errNoRequest
	}
	return nil
}
