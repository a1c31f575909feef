package http1

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestIdleConnectionsAreClosedInTheEnd(t *testing.T) {
	upstream := httptest.NewServer(http.NotFoundHandler())
	defer upstream.Close()
	client := &Client{Dial: func(context.Context) (Socket, error) {
		return net.DialTCP("tcp", nil, upstream.Listener.Addr().(*net.TCPAddr))
	}}
	defer client.Close()
	response, err := client.Do(t.Context(), &Request{Method: http.MethodHead, Target: "/", Host: "a"})
	if err != nil {
		t.Fatal(err)
	}
	_, _ = io.Copy(io.Discard, response.Body)
	response.Body.Close()
	for _, want := range []int{1, 0} {
		client.idle.reap()
		if len(client.idle.conns) != want {
			t.Errorf("%d are kept, want %d", len(client.idle.conns), want)
		}
	}
}

func TestABodyOfAnotherLengthIsNotSent(t *testing.T) {
	for _, body := range []string{"abc", "abcde"} {
		r := &Request{Method: http.MethodPost, Target: "/", Body: strings.NewReader(body), Length: 4}
		if _, err := r.opening(); err == nil {
			t.Errorf("%q passed for four bytes", body)
		}
	}
}

// Whatever a request holds, its text is one request with one field of ours, or there is none.
func FuzzNothingLeavesItsPlace(f *testing.F) {
	f.Add("POST", "/a?b", "api.example", "Accept", "a", "body")
	f.Add("GET / HTTP/1.1\r\nA:", "/", "a", "B", "c", "")
	f.Add("GET", "/ HTTP/1.1\r\nA: b\r\nC:", "a", "B", "c", "")
	f.Add("GET", "/", "a\r\nA: b", "B", "c", "")
	f.Add("GET", "/", "a", "A: b\r\nB", "c", "")
	f.Add("GET", "/", "a", "B", "c\r\nA: b", "")
	f.Add("GET", "/", "[fe80::1%en0]:80", "Content-Length", "9", "")
	f.Add("PUT", "/", "bücher.example", "Transfer-Encoding", "chunked", "0\r\n\r\nGET / HTTP/1.1\r\n\r\n")
	f.Fuzz(func(t *testing.T, method, target, host, name, value, body string) {
		header := []Field{{http.CanonicalHeaderKey(name), value}}
		r := &Request{Method: method, Target: target, Host: host, Header: header, Body: strings.NewReader(body), Length: int64(len(body))}
		first, err := r.opening()
		if err != nil || first.gathered != len(body) {
			return
		}
		defer first.buffer.Release()
		head, _, _ := bytes.Cut(first.text, []byte("\r\n\r\n"))
		if lines := bytes.Count(head, []byte("\n")) - bytes.Count(head, []byte("\nContent-Length: ")); lines > 2 {
			t.Fatalf("there are too many lines in %q", first.text)
		}
		reader := bufio.NewReader(bytes.NewReader(first.text))
		got, err := http.ReadRequest(reader)
		if err != nil { // An upstream may refuse it.
			return
		}
		gotBody, err := io.ReadAll(got.Body)
		if err != nil || got.Method != method || got.RequestURI != target || string(gotBody) != body || reader.Buffered() > 0 {
			t.Errorf("%q was read as %v with %q, %v", first.text, got, gotBody, err)
		}
	})
}
