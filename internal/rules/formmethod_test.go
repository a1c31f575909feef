package rules_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/flyball/flyball"
)

const byMethod = `
max_body: 64KiB
rules:
  - {name: api, match: /closed, limit: 0/min}
  - {name: deletes, match: ["DELETE /posts/{id}", DELETE /closed], limit: 0/min}
  - {name: priced, match: /priced, limit: 5/min, cost: {DELETE /priced: 6}}
  - {name: all-but-posts, match: /except, except: POST /except, limit: 0/min}
`

const formType = "application/x-www-form-urlencoded"

// post returns the answer's status, and what the application then read.
func (s *site) post(path, contentType string, body io.Reader) (status int, read string) {
	r, w := httptest.NewRequest(http.MethodPost, path, body), httptest.NewRecorder()
	r.Header.Set("Content-Type", contentType)
	s.serve(w, r, func(_ http.ResponseWriter, r *http.Request) {
		all, _ := io.ReadAll(r.Body)
		read = string(all)
	})
	return w.Code, read
}

func TestAFormMeetsTheRulesOfTheMethodThatItNames(t *testing.T) {
	const multipartType = "multipart/form-data; boundary=b"
	part := func(name, value string) string {
		return "--b\r\nContent-Disposition: form-data; name=\"" + name + "\"\r\n\r\n" + value + "\r\n"
	}
	padding := strings.Repeat("x", 40<<10)
	for _, c := range []struct {
		path, contentType, body string
		status                  int
	}{
		{"/posts/1", formType, "_method=delete&authenticity_token=a", 429},
		{"/posts/1", "Application/X-WWW-Form-URLencoded; charset=Shift_JIS", "text=" + padding + "&%5Fmethod=%44ELETE", 429},
		{"/posts/1", formType, "100%=a&_method=PUT&_method=DELETE", 429},
		{"/posts/1", formType, "_method=DELETE&_method=PUT", 429},
		{"/posts/1?_method=DELETE&_method=PUT", formType, "text=a", 429},
		{"/posts/1", multipartType, part("_method", "delete") + part("_method", "put") + "--b--", 429},
		{"/posts/1", "", "_method=DELETE", 429},
		{"/posts/1", multipartType, part("text", padding) + part("_method", "delete") + "--b--", 429},
		{"/priced", formType, "_method=DELETE", 429},
		{"/except", formType, "_method=DELETE", 429},
		{"/except", formType, "text=a", 200},
		{"/posts/1", formType, "_method=patch", 200},
		{"/posts/1", formType, "method=DELETE&text=_method%3DDELETE&100%=a", 200},
		{"/posts/1", multipartType, part("text", "_method=DELETE") + "cut off", 200},
		{"/posts/1", formType, "text=" + padding + padding, 200},
	} {
		s := newSite(t, flyball.Config{}, byMethod)
		bodies := map[string]io.Reader{"with a length": strings.NewReader(c.body)}
		if c.contentType != "" {
			bodies["in chunks"] = iotest.HalfReader(strings.NewReader(c.body))
		}
		for how, body := range bodies {
			status, read := s.post(c.path, c.contentType, body)
			if status != c.status || status == http.StatusOK && read != c.body {
				t.Errorf("%s %.50q %s: got %d and %d of %d bytes, want %d", c.path, c.body, how, status, len(read), len(c.body), c.status)
			}
		}
	}
}

func TestAFormIsNotReadForNothing(t *testing.T) {
	s := newSite(t, flyball.Config{}, byMethod)
	for _, c := range [][2]string{{"/elsewhere", formType}, {"/closed", formType}, {"/posts/1", "application/json"}} {
		body := strings.NewReader(strings.Repeat("x", 20<<10))
		r := httptest.NewRequest(http.MethodPost, c[0], body)
		r.Header.Set("Content-Type", c[1])
		s.ServeHTTP(httptest.NewRecorder(), r)
		equal(t, "bytes left unread at "+c[0], int64(body.Len()), body.Size())
	}
}
