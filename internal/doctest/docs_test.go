// Package doctest holds the docs to the code: each example stands in a file that a test runs, and each link resolves.
package doctest

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/flyball/flyball/internal/rules/config"
)

const root = "../.."

var (
	block     = regexp.MustCompile("(?ms)(?:<!-- from: (\\S+) -->\\s*)?^ *```(\\w*)\n(.*?)^ *```$")
	link      = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]+))?\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.+)$`)
	variable  = regexp.MustCompile(`\$\{(\w+)\}`)
	gap       = regexp.MustCompile(`^(//|#) \.\.\.$`)
	setUp     = regexp.MustCompile(`^(#|$|go |git |cd |scripts/|\.ci/|bench/|docker |goreleaser |sudo )`)
	scripting = regexp.MustCompile(`^(! )?exec | &(\w+&)?$`)
	noAnchor  = regexp.MustCompile(`[^\w -]`)
)

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Error(err)
	}
	return string(content)
}

func eachPage(t *testing.T, test func(t *testing.T, path, page string)) {
	top, _ := filepath.Glob(root + "/*.md")
	pages, _ := filepath.Glob(root + "/docs/*.md")
	sections, _ := filepath.Glob(root + "/docs/*/*.md")
	if len(top) == 0 || len(pages) == 0 || len(sections) == 0 {
		t.Fatal("no pages found")
	}
	for _, path := range slices.Concat(top, pages, sections) {
		t.Run(filepath.Base(path), func(t *testing.T) { test(t, path, read(t, path)) })
	}
}

// lines drops indentation, alignment and blank lines, and the "exec" and "&" of a test script.
func lines(text string) (found []string) {
	for line := range strings.Lines(text) {
		if line = strings.Join(strings.Fields(line), " "); line != "" {
			found = append(found, scripting.ReplaceAllString(line, ""))
		}
	}
	return found
}

// missingRun returns the first run of lines, between gaps, that source lacks.
func missingRun(example, source []string) []string {
	for len(example) > 0 {
		run := example
		if end := slices.IndexFunc(example, gap.MatchString); end >= 0 {
			run = example[:end]
		}
		for len(source) >= len(run) && !slices.Equal(source[:len(run)], run) {
			source = source[1:]
		}
		if len(source) < len(run) {
			return run
		}
		example, source = example[min(len(run)+1, len(example)):], source[len(run):]
	}
	return nil
}

// isSaved reports whether the page tells its reader to save the block as a file.
func isSaved(page, block string) bool {
	return regexp.MustCompile(`<!-- save: \S+ -->\n` + regexp.QuoteMeta(block)).MatchString(page)
}

func TestExamplesAreRun(t *testing.T) {
	eachPage(t, func(t *testing.T, path, page string) {
		for _, match := range block.FindAllStringSubmatch(page, -1) {
			switch from, language, example := match[1], match[2], match[3]; {
			case from != "":
				if run := missingRun(lines(example), lines(read(t, filepath.Join(root, from)))); run != nil {
					t.Errorf("%s does not hold:\n%s", from, strings.Join(run, "\n"))
				}
			case isSaved(page, match[0]) && filepath.Base(filepath.Dir(path)) == "guides": // e2e/transcripts uses these.
			case language == "yaml":
				for _, name := range variable.FindAllStringSubmatch(example, -1) {
					t.Setenv(name[1], "a-value-from-the-environment")
				}
				if _, err := config.Parse("policy.yaml", []byte(example)); err != nil {
					t.Errorf("%v, in:\n%s", err, example)
				}
			case language == "sh" && !slices.ContainsFunc(lines(example), func(line string) bool { return !setUp.MatchString(line) }):
			case language == "console" && filepath.Base(filepath.Dir(path)) == "guides": // e2e/transcripts runs these.
			case language != "text":
				t.Errorf("no test runs this example; put <!-- from: PATH --> before it:\n%s", example)
			}
		}
	})
}

func TestLinksResolve(t *testing.T) {
	eachPage(t, func(t *testing.T, path, page string) {
		for _, match := range link.FindAllStringSubmatch(block.ReplaceAllString(page, ""), -1) {
			target := path
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Error(err)
			} else if match[2] != "" && !slices.Contains(anchors(read(t, target)), match[2]) {
				t.Errorf("%s has no heading #%s", target, match[2])
			}
		}
	})
}

func anchors(page string) (found []string) {
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		found = append(found, strings.ReplaceAll(noAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return found
}
