package accesslog

import (
	"net/url"
	"slices"
	"strings"
)

const fieldsDirective = "#Fields:"

// w3cColumns are those of the W3C extended format, as IIS and CloudFront write it.
type w3cColumns struct {
	names      []string
	sources    [][]int
	cloudFront bool
}

// lastFields returns the last line of text that names the columns, or else earlier. A server writes one at each start.
func lastFields(text, earlier string) string {
	for at := 0; ; at += len(fieldsDirective) {
		next := strings.Index(text[at:], fieldsDirective)
		if next < 0 {
			return earlier
		}
		at += next
		if at == 0 || text[at-1] == '\n' {
			earlier, _, _ = strings.Cut(text[at:], "\n")
		}
	}
}

// parseDirective takes note of a line that starts with #. Only one kind matters.
func (p *parser) parseDirective(line string) {
	names, found := strings.CutPrefix(line, fieldsDirective)
	if !found {
		return
	}
	p.w3c = w3cColumns{names: strings.Fields(names)}
	for _, name := range p.w3c.names {
		p.w3c.sources = append(p.w3c.sources, p.sourcesNamed(name))
	}
	p.w3c.cloudFront = slices.ContainsFunc(p.w3c.names, func(name string) bool { return strings.HasPrefix(name, "x-edge-") })
}

func (p *parser) parseW3C(line string) error {
	if strings.IndexByte(line, '\t') < 0 {
		p.splitWords(line)
	} else {
		p.cells = slices.AppendSeq(p.cells[:0], strings.SplitSeq(line, "\t"))
	}
	if len(p.cells) != len(p.w3c.names) {
		return columnsError(len(p.cells), len(p.w3c.names))
	}
	p.names = p.w3c.names
	for i, sources := range p.w3c.sources {
		if sources != nil {
			p.offer(sources, p.cells[i])
		}
	}
	if p.w3c.cloudFront {
		p.values[Path] = strings.ReplaceAll(p.values[Path], "%25", "%")
	} else if isNumber(p.values[Duration]) { // The standard says seconds with a fraction, and IIS writes whole milliseconds.
		p.durationUnit = millisecond
	}
	for f := forwardedField; int(f) < len(p.values); f++ {
		p.values[f] = p.w3c.decode(p.values[f])
	}
	if p.values[dateField] != "" && isClock(p.values[timeField]) {
		p.values[timeField] = p.values[dateField] + "T" + p.values[timeField] + "Z" // The standard says UTC.
	}
	p.finishNamed()
	return nil
}

// decode gives a header's value its spaces back.
func (c *w3cColumns) decode(value string) string {
	if !c.cloudFront {
		return strings.ReplaceAll(value, "+", " ")
	}
	if plain, err := url.PathUnescape(value); err == nil {
		return plain
	}
	return value
}
