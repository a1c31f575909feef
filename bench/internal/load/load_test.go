package load

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
)

func TestLoadsSendWhatTheyAreGiven(t *testing.T) {
	var bodies sync.Map
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil {
			bodies.Store(string(body), true)
		}
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	defer server.Close()

	for _, load := range []Load{
		HTTP{URL: server.URL, Method: http.MethodPost, Body: "<" + Key + ">", Keys: 2, Connections: 2},
		HTTP{URL: server.URL, Method: http.MethodPost, Body: "[" + Key + "]", Connections: 2},
		GRPC{URL: server.URL + "/a.B/C", Message: []byte("m"), Connections: 1, Streams: 2},
	} {
		if result := load.Run(t, 2); result.Requests == 0 || result.Refused != result.Requests || result.P99 <= 0 {
			t.Errorf("%T: %+v", load, result)
		}
	}
	for _, want := range []string{"<10000000>", "<10000001>", "[10000000]", "\x00\x00\x00\x00\x01m"} {
		if _, sent := bodies.Load(want); !sent {
			t.Errorf("%q was not sent", want)
		}
	}
}
