package server

import (
	"encoding/json"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/flyball/flyball/internal/rules/config"
	"github.com/flyball/flyball/internal/testenv"
	"github.com/flyball/flyball/internal/testenv/e2e"
	"github.com/flyball/flyball/internal/testenv/redistest"
)

var releaseBinary = flag.String("server.record", "", "the binary of a release, to record its state in a testdata/v1 that has none")

const frozenDir = "testdata/v1"

// faysToken has the subject fay and the claim org.id, and expires in 2100.
const faysToken = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJmYXkiLCJvcmciOnsiaWQiOjd9LCJleHAiOjQxMDI0NDQ4MDB9." +
	"r6FaaFvI5coL6bXA3blsl3u_MV9rqHPSW1ZJX6XmNSE"

// A visit is a request that the release got three times. The status and what remains are those of the fourth.
type visit struct {
	request, header, body string
	status                int
	remaining             string
}

var visits = []visit{
	{"GET /client", "X-API-Key: ann-key", "", 200, "6"},
	{"GET /client", "X-API-Key: bob-key", "", 200, "16"},
	{"GET /client", "Authorization: Bearer " + faysToken, "", 200, "6"},
	{"GET /client", "", "", 200, "6"},
	{"GET /leaky", "", "", 429, "0"},
	{"GET /window", "", "", 200, "6"},
	{"GET /counter", "", "", 200, "6"},
	{"GET /log", "", "", 200, "6"},
	{"GET /day", "", "", 200, "6"},
	{"GET /week", "", "", 200, "6"},
	{"GET /month", "", "", 200, "6"},
	{"GET /month", "X-API-Key: ann-key", "", 200, "96"},
	{"GET /ip", "X-Forwarded-For: 192.0.2.1", "", 200, "6"},
	{"GET /ip", "X-Forwarded-For: 2001:db8::1", "", 200, "6"},
	{"GET /global", "", "", 200, "6"},
	{"GET /attr", "X-API-Key: ann-key", "", 200, "6"},
	{"GET /claim", "Authorization: Bearer " + faysToken, "", 200, "6"},
	{"GET /header", "X-Team: Red", "", 200, "6"},
	{"GET /header", "X-Team: a|b%", "", 200, "6"},
	{"GET /header", "X-Team: 192.0.2.1", "", 200, "6"},
	{"GET /header", "", "", 200, "6"},
	{"GET /query?team=r%C3%A9d", "", "", 200, "6"},
	{"GET /cookie", `Cookie: team="Red"`, "", 200, "6"},
	{"GET /path/Red", "", "", 200, "6"},
	{"POST /body", "Content-Type: application/json", `{"username":" Ann@Example.com"}`, 200, "6"},
	{"POST /body", "Content-Type: application/json", `{"username":"Иван"}`, 200, "6"},
	{"POST /body", "Content-Type: application/json", `{"username":42}`, 200, "6"},
	{"POST /body", "Content-Type: application/x-www-form-urlencoded", "username=Bob", 200, "6"},
	{"GET /pair", "X-Team: Red", "", 200, "6"},
	{"GET /settled?units=20", "X-API-Key: ann-key", "", 200, "39"},
	{"GET /settled?units=500", "X-API-Key: bob-key", "", 429, "0"},
}

// descriptors are the entries of requests to the Envoy service, which the release also got three times each.
var descriptors = []string{
	`{"key":"user","value":"a_b"}`,
	`{"key":"bucket","value":"a"}`,
	`{"key":"file","value":"a/1"}`,
	`{"key":"org","value":"a"},{"key":"team","value":"b"}`,
}

// A snapshot is what a release left behind, apart from its state file.
type snapshot struct {
	At       time.Time         `json:"at"`
	Receipts map[string]string `json:"receipts,omitempty"`
	Redis    map[string][]byte `json:"redis,omitempty"` // The values are in the format of DUMP.
}

// A site is the listeners of one server, of whichever release.
type site struct {
	t                   *testing.T
	gateway, api, admin string
}

func (s site) send(v visit) e2e.Response {
	method, path, _ := strings.Cut(v.request, " ")
	if v.header == "" {
		return e2e.Do(s.t, method, "http://"+s.gateway+path, v.body)
	}
	return e2e.Do(s.t, method, "http://"+s.gateway+path, v.body, v.header)
}

func (s site) want(v visit) e2e.Response {
	s.t.Helper()
	got := s.send(v)
	if remaining := got.Header.Get("RateLimit-Remaining"); got.Status != v.status || remaining != v.remaining {
		s.t.Errorf("%+v: got %d with %q remaining: %s", v, got.Status, remaining, got.Body)
	}
	return got
}

func (s site) post(address, path, body string, status int) string {
	s.t.Helper()
	got := e2e.Do(s.t, http.MethodPost, "http://"+address+path, body, "Content-Type: application/json")
	if got.Status != status {
		s.t.Errorf("%s %s: got %d, want %d: %s", path, body, got.Status, status, got.Body)
	}
	return got.Body
}

func (s site) askEnvoy(entries string) string {
	s.t.Helper()
	return s.post(s.api, "/json", `{"domain":"shop","descriptors":[{"entries":[`+entries+`]}]}`, 200)
}

func (s site) settle(receipt string, status int) {
	s.t.Helper()
	s.post(s.api, "/v1/settle", fmt.Sprintf(`{"receipt":%q,"costs":[2]}`, receipt), status)
}

// spend makes a release store one of everything, and returns an open and a settled receipt.
func (s site) spend() map[string]string {
	for i := range 3 {
		for _, v := range visits {
			s.send(v)
		}
		for _, entries := range descriptors {
			s.askEnvoy(entries)
		}
		s.send(visit{request: "GET /hour"})
		s.send(visit{request: "GET /crowd", header: fmt.Sprint("X-Team: ", i)})
		s.send(visit{request: "GET /login", header: "X-Forwarded-For: 192.0.2.2"})
		s.send(visit{request: "GET /login", header: "X-Forwarded-For: 192.0.2.3"})
	}
	s.send(visit{request: "GET /login", header: "X-Forwarded-For: 192.0.2.3"})
	s.post(s.admin, "/v1/keys/ban", `{"client":"cy","for":"2m"}`, 200)
	s.post(s.admin, "/v1/keys/ban", `{"client":"192.0.2.4","for":"2m"}`, 200)
	s.post(s.admin, "/v1/keys/ban", `{"client":"Blue","rule":"header","for":"2m"}`, 200)
	s.post(s.admin, "/v1/keys/override", `{"client":"di","rule":"client","limit":"50/300d","for":"2m"}`, 200)
	s.post(s.admin, "/v1/keys/override", `{"client":"ed","rule":"client","limit":"unlimited","for":"2m"}`, 200)
	receipts := map[string]string{}
	for _, name := range []string{"open", "settled"} {
		var answer struct{ Receipt string }
		check := s.post(s.api, "/v1/check", `{"charges":[{"rule":"checked","key":"ann","cost":30}]}`, 200)
		noError(s.t, json.Unmarshal([]byte(check), &answer))
		receipts[name] = answer.Receipt
	}
	s.settle(receipts["settled"], 200)
	return receipts
}

const fiveBanned = `flyball_requests_total{outcome="banned"} 5` + "\n"

// wantAllThatLasts checks what both stores keep.
func (s site) wantAllThatLasts() {
	for _, v := range visits {
		s.want(v)
	}
	for _, entries := range descriptors {
		if answer := s.askEnvoy(entries); !strings.Contains(strings.ReplaceAll(answer, " ", ""), `"limitRemaining":6`) {
			s.t.Errorf("%s: got %s", entries, answer)
		}
	}
	s.want(visit{"GET /crowd", "X-Team: fourth", "", 200, "0"})
	s.want(visit{"GET /crowd", "X-Team: fifth", "", 429, "0"})
	s.want(visit{"GET /client", "X-API-Key: di-key", "", 200, "49"})
	s.want(visit{"GET /client", "X-API-Key: ed-key", "", 200, ""})
	s.send(visit{request: "GET /login", header: "X-Forwarded-For: 192.0.2.2"}) // This is the third strike.
	for _, v := range []visit{
		{request: "GET /login", header: "X-Forwarded-For: 192.0.2.2"},
		{request: "GET /login", header: "X-Forwarded-For: 192.0.2.3"},
		{request: "GET /log", header: "X-API-Key: cy-key"},
		{request: "GET /log", header: "X-Forwarded-For: 192.0.2.4"},
		{request: "GET /header", header: "X-Team: Blue"},
	} {
		s.send(v)
	}
	if metrics := e2e.Get(s.t, "http://"+s.admin+"/metrics").Body; !strings.Contains(metrics, fiveBanned) {
		s.t.Errorf("the metrics lack %q", fiveBanned)
	}
	if list := e2e.Get(s.t, "http://"+s.admin+"/v1/keys").Body; strings.Count(list, `"id"`) != 5 {
		s.t.Errorf("want three bans and two overrides in %s", list)
	}
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// frozenSite copies the frozen files, and returns the path of their policy, to which it adds store.
func frozenSite(t *testing.T, store string) string {
	t.Setenv("UPSTREAM", serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Units", r.URL.Query().Get("units"))
		if r.URL.Query().Has("stay") {
			<-r.Context().Done()
		}
	}))
	path := filepath.Join(t.TempDir(), "flyball.yaml")
	noError(t, os.CopyFS(filepath.Dir(path), os.DirFS(frozenDir)))
	policy, err := os.ReadFile(path)
	noError(t, err)
	e2e.WriteFile(t, path, string(policy)+"store: "+store+"\n")
	return path
}

func readSnapshot(t *testing.T, name string) (found snapshot) {
	content, err := os.ReadFile(filepath.Join(frozenDir, name))
	noError(t, err)
	noError(t, json.Unmarshal(content, &found))
	return found
}

// openFrozen serves the frozen policy on a clock that stands at the given time.
func openFrozen(t *testing.T, store string, at time.Time) site {
	path := frozenSite(t, store)
	s, err := Open(Options{
		Load: func() (*config.File, error) { return config.Load(path) },
		Now:  func() time.Time { return at },
		Log:  slog.New(slog.NewTextHandler(t.Output(), nil)),
	})
	noError(t, err)
	stopped := make(chan error)
	go func() { stopped <- s.Run(t.Context()) }()
	t.Cleanup(func() { noError(t, <-stopped) })
	return site{t, s.Addr("gateway"), s.Addr("api"), s.Addr("admin")}
}

func TestTheFirstReleasesStateFileOpensWhole(t *testing.T) {
	s := openFrozen(t, "{file: frozen.state}", readSnapshot(t, "file.json").At)
	s.wantAllThatLasts()
	s.want(visit{"GET /checked", "X-API-Key: ann-key", "", 200, "67"})
}

func TestTheFirstReleasesRedisOpensWhole(t *testing.T) {
	redis, left := redistest.Start(t), readSnapshot(t, "redis.json")
	for key, value := range left.Redis {
		redis.Do("RESTORE", key, "3600000", string(value)) // Every key had a TTL, and receipts depend on theirs.
	}
	s := openFrozen(t, fmt.Sprintf("{redis: %q, timeout: 1m}", redis.URL), left.At)
	s.wantAllThatLasts()
	s.want(visit{"GET /hour", "", "", 200, "6"})
	s.want(visit{"GET /busy", "", "", 429, "0"})
	s.settle(left.Receipts["settled"], http.StatusConflict)
	s.settle(left.Receipts["open"], http.StatusOK)
	s.settle(left.Receipts["open"], http.StatusConflict)
	s.want(visit{"GET /checked", "X-API-Key: ann-key", "", 200, "95"})
}

// TestRecordARelease shows how the frozen state was made. It overwrites nothing.
func TestRecordARelease(t *testing.T) {
	if *releaseBinary == "" {
		t.Skip("it needs -server.record")
	}
	start := func(store string) (*e2e.Server, site) {
		cmd := exec.Command(*releaseBinary, "serve", "--config", "flyball.yaml")
		cmd.Dir = filepath.Dir(frozenSite(t, store))
		server := e2e.Start(t, cmd)
		return server, site{t, server.Gateway, server.API, server.Admin}
	}
	recorded := t.TempDir()
	save := func(name string, left snapshot) {
		left.At = time.Now().UTC()
		content, err := json.MarshalIndent(left, "", " ")
		noError(t, err)
		e2e.WriteFile(t, filepath.Join(recorded, name), string(content)+"\n")
	}

	server, s := start("{file: frozen.state}")
	s.spend()
	noError(t, server.Stop(syscall.SIGTERM))
	noError(t, os.Rename(filepath.Join(server.Cmd.Dir, "frozen.state"), filepath.Join(recorded, "frozen.state")))
	save("file.json", snapshot{})

	redis := redistest.Start(t)
	server, s = start(fmt.Sprintf("{redis: %q, timeout: 1m}", redis.URL))
	left := snapshot{Receipts: s.spend(), Redis: map[string][]byte{}}
	keys := len(redis.Keys("*"))
	go func() {
		if response, err := http.Get(server.URL("/busy?stay")); err == nil {
			_ = response.Body.Close()
		}
	}()
	testenv.Eventually(t, "a slot to be held", func() bool { return len(redis.Keys("*")) > keys })
	_ = server.Stop(syscall.SIGKILL)
	for _, key := range redis.Keys("*") {
		left.Redis[key] = []byte(redis.Text("DUMP", key))
	}
	save("redis.json", left)
	noError(t, os.CopyFS(frozenDir, os.DirFS(recorded)))
}
