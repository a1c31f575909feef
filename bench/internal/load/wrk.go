package load

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/flyball/flyball/internal/testenv"
	"github.com/flyball/flyball/internal/testenv/e2e"
)

// Key may stand once in a request's URL, headers or body, for each of its Keys in turn: numbers of as many digits.
const Key = "KEYKEYKE"

//go:embed wrk.lua
var wrkScript string

// HTTP is a Load of HTTP/1.1 requests, one at a time on each connection.
type HTTP struct {
	URL, Method, Body string
	Headers           []string // each "Name: value"
	Keys              int
	Connections       int // 64 by default
}

// Run implements Load.
func (l HTTP) Run(t testing.TB, seconds int) (result Result) {
	t.Helper()
	script := filepath.Join(t.TempDir(), "wrk.lua")
	e2e.WriteFile(t, script, wrkScript)
	args := []string{"-t1", "-c" + strconv.Itoa(cmp.Or(l.Connections, 64)), "-d" + strconv.Itoa(seconds), "--timeout=30", "-s", script}
	for _, header := range l.Headers {
		args = append(args, "-H", header)
	}
	keys := max(l.Keys, 1)
	args = append(args, l.URL, "--", cmp.Or(l.Method, http.MethodGet), l.Body)
	for i := 0; keys == 1 && i < len(args); i++ {
		args[i] = strings.Replace(args[i], Key, "10000000", 1)
	}
	body := filepath.Join(filepath.Dir(script), "body") // An argument may take only 128 KiB.
	e2e.WriteFile(t, body, args[len(args)-1])
	args[len(args)-1] = body
	args = append(args, Key, strconv.Itoa(keys), strconv.Itoa(rand.IntN(keys)))
	output, err := exec.CommandContext(t.Context(), testenv.Program(t, "wrk"), args...).CombinedOutput()
	if err == nil {
		_, summary, _ := strings.Cut(string(output), "summary ")
		err = json.Unmarshal([]byte(summary), &result)
	}
	if err != nil {
		t.Fatalf("wrk: %v\n%s", err, output)
	}
	return result
}
