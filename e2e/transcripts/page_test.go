package transcripts_test

import (
	"regexp"
	"strings"
	"testing"
)

var (
	block = regexp.MustCompile("(?ms)(?:<!-- (from|save): (\\S+) -->\\s*)?^```(\\w*)\n(.*?)^```$")

	// waits are the figures that depend on how quickly the commands run.
	waits = regexp.MustCompile(`(?i)(retry-after: |ratelimit-reset: |retry in )\d+`)

	// dates are the days, and the spans until them, that depend on when the commands run.
	dates = regexp.MustCompile(`\d{4}-\d\d-\d\d(T[\d:]+Z)?|on \d+ [A-Z][a-z]+|\b\d+ (s|min|h|(second|minute|hour|day)s?)\b`)
)

// A step is a command with the output that the page shows, or else a file that the reader saves.
type step struct {
	command, output string
	file, content   string
}

// stepsOf reads the "console" blocks of a page, and the blocks that follow <!-- save: NAME -->.
func stepsOf(page string) (steps []step) {
	for _, match := range block.FindAllStringSubmatch(page, -1) {
		marker, name, language, text := match[1], match[2], match[3], match[4]
		if marker == "save" {
			steps = append(steps, step{file: name, content: text})
		}
		if marker != "" || language != "console" {
			continue
		}
		for _, exchange := range strings.Split("\n"+text, "\n$ ")[1:] {
			command, output, _ := strings.Cut(strings.ReplaceAll(exchange, "\\\n", ""), "\n")
			steps = append(steps, step{command: command, output: output})
		}
	}
	return steps
}

// shows reports whether a command printed what the page shows, where "..." stands for any text.
func shows(shown, printed string) bool {
	pattern := strings.ReplaceAll(regexp.QuoteMeta(plain(shown)), `\.\.\.`, ".*")
	pattern = strings.ReplaceAll(pattern, ".* ", ".*")
	pattern = strings.ReplaceAll(pattern, " .*", ".*")
	return regexp.MustCompile("^" + pattern + "$").MatchString(plain(printed))
}

func plain(output string) string {
	output = dates.ReplaceAllString(strings.Join(strings.Fields(output), " "), "WHEN")
	return waits.ReplaceAllString(output, "${1}N")
}

func TestOutputIsHeldToThePage(t *testing.T) {
	for _, c := range []struct {
		shown, printed string
		want           bool
	}{
		{"200\n429\n", "200\r\n429", true},
		{"200\n429\n", "200\n200\n429\n", false},
		{"", "an error\n", false},
		{"a\n...\nRetry-After: 30\n", "a\nb\nc\nRetry-After: 29\n", true},
		{"a\n...\nd\n", "a\nb\nc\n", false},
	} {
		if got := shows(c.shown, c.printed); got != c.want {
			t.Errorf("shows(%q, %q) = %t", c.shown, c.printed, got)
		}
	}
}
