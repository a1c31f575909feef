package accesslog

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const quotedPattern = `'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"`

var (
	// directiveStart is what stands before the format in a configuration file.
	directiveStart = regexp.MustCompile(`^(?:log_format\s+\S+\s+(?:escape=\w+\s+)?|(?i:LogFormat|CustomLog\s+(?:"[^"]*"|\S+))\s+)`)
	// quotedFormat matches a format in quotes with no directive. A format without quotes may also
	// start with a double quote.
	quotedFormat = regexp.MustCompile(`(?s)^(?:'|".*"\s*;$|"(?:[^"\\]|\\.)*"(?:\s+[\w-]+$|$|\s*\n))`)
	quotedPieces = regexp.MustCompile(`(?s)#[^\n]*|` + quotedPattern)
	pieceBreak   = regexp.MustCompile(`'\s*\n\s*'`)
	continuation = regexp.MustCompile(`\\\r?\n`)
	configEscape = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\'`, `'`, `\t`, "\t", `\n`, "\n")

	nginxVariable   = regexp.MustCompile(`\$(\w+)|\$\{(\w+)\}`)
	apacheDirective = regexp.MustCompile(`%[<>!\d,]*(?:\{([^}]*)\})?[<>]?(\^t[io]|[a-zA-Z%])`)
)

// newTemplate reads the log_format of nginx or the LogFormat of Apache.
func newTemplate(pasted string, s *schema) (*template, error) {
	t, format := new(template), strings.TrimSpace(unquoteFormat(pasted))
	var err error
	switch {
	case nginxVariable.MatchString(format):
		err = t.split(format, nginxVariable, func(plain, braced string) error {
			t.addVariable(plain + braced)
			return nil
		})
	case apacheDirective.MatchString(format):
		err = t.split(format, apacheDirective, t.addApache)
	default:
		err = errors.New("it has no variable such as $remote_addr or %h; " +
			"give the format itself, in single quotes so that the shell leaves it alone")
	}
	if err != nil {
		return nil, err
	}
	return t, t.bind(s)
}

// unquoteFormat takes a format out of its directive and its quotes, if it has them.
func unquoteFormat(pasted string) string {
	text := continuation.ReplaceAllString(strings.TrimSpace(pasted), "")
	start := directiveStart.FindString(text)
	text = text[len(start):]
	if !quotedFormat.MatchString(text) && (start == "" || !strings.HasPrefix(text, `"`)) {
		text = strings.TrimSuffix(strings.TrimSuffix(text, ";"), "'")
		return configEscape.Replace(pieceBreak.ReplaceAllString(text, ""))
	}
	var format strings.Builder
	for _, piece := range quotedPieces.FindAllString(text, -1) {
		if piece[0] != '#' {
			format.WriteString(configEscape.Replace(piece[1 : len(piece)-1]))
		}
	}
	return format.String()
}

// split passes the two groups of each match of pattern to add, and keeps the text between them.
func (t *template) split(format string, pattern *regexp.Regexp, add func(first, second string) error) error {
	texts := pattern.Split(format, -1)
	for i, match := range pattern.FindAllStringSubmatch(format, -1) {
		t.addText(texts[i])
		if err := add(match[1], match[2]); err != nil {
			return err
		}
	}
	t.addText(texts[len(texts)-1])
	return nil
}

// apacheNames are the variables that Apache's directives stand for.
var apacheNames = map[string]string{
	"%a": "client_ip", "%h": "remote_addr", "%u": "remote_user", "%r": "request", "%m": "request_method", "%U": "uri",
	"%q": "query_string", "%s": "status", "%b": "body_bytes_sent", "%B": "body_bytes_sent", "%O": "bytes_sent",
	"%v": "server_name", "%V": "host",
	"%D": "duration_us", "%{us}T": "duration_us", "%{ms}T": "duration_ms", "%T": "duration_s", "%{s}T": "duration_s",
}

var apachePrefixes = map[string]string{"i": "http_", "o": "sent_http_", "C": "cookie_", "e": "", "n": ""}

func (t *template) addApache(argument, letter string) error {
	prefix, named := apachePrefixes[letter]
	switch {
	case letter == "%":
		t.addText("%")
	case letter == "t":
		return t.addApacheTime(strings.TrimPrefix(strings.TrimPrefix(argument, "begin:"), "end:"))
	case named:
		t.addVariable(prefix + argument)
	case argument == "":
		t.addVariable(cmp.Or(apacheNames["%"+letter], "%"+letter))
	default:
		directive := "%{" + argument + "}" + letter
		t.addVariable(cmp.Or(apacheNames[directive], directive))
	}
	return nil
}

var strftimeLayout = strings.NewReplacer(
	"%Y", "2006", "%y", "06", "%m", "01", "%d", "02", "%e", "_2", "%b", "Jan", "%h", "Jan", "%B", "January", "%a", "Mon", "%A", "Monday",
	"%H", "15", "%I", "03", "%M", "04", "%S", "05", "%p", "PM", "%z", "-0700", "%Z", "MST",
	"%F", "2006-01-02", "%T", "15:04:05", "%R", "15:04", "%D", "01/02/06", "msec_frac", "000", "usec_frac", "000000")

// addApacheTime adds %{format}t. Several in a row are one time.
func (t *template) addApacheTime(format string) error {
	const ownForm, unix = "start_time", "msec"
	var last variable
	if n := len(t.variables); n > 0 {
		last = t.variables[n-1]
	}
	layout := strftimeLayout.Replace(format)
	switch {
	case format == "":
		t.addText("[")
		t.addVariable("time_local")
		t.addText("]")
	case format == "sec" || format == "msec" || format == "usec" || format == "%s":
		t.addVariable(unix)
	case strings.Contains(layout, "%"):
		return fmt.Errorf("the time %q has a conversion that is not known", format)
	case last.name == unix && strings.HasSuffix(format, "_frac") && len(last.then) <= 1:
		t.variables[len(t.variables)-1].then = ""
	case last.name == ownForm:
		t.timeLayout += last.then + layout
		t.variables[len(t.variables)-1] = variable{name: ownForm, example: t.timeLayout}
	case t.timeLayout != "" || strings.HasSuffix(format, "_frac"):
		t.addVariable("%{" + format + "}t")
	default:
		t.timeLayout = layout
		t.variables = append(t.variables, variable{name: ownForm, example: layout})
	}
	return nil
}
