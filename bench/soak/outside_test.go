package soak

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	vendorKey               = "the-key-that-only-the-gateway-knows"
	inputPrice, outputPrice = 2, 10 // They are dollars for a million tokens, and so millionths for one.
)

// outside is what the gateways call: the API, an LLM vendor, the receiver of webhooks and a collector of traces.
type outside struct {
	env     []string
	served  ledger
	hookIDs sync.Map
	exports atomic.Int64
}

func serve(b *testing.B, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	b.Cleanup(server.Close)
	return server.URL
}

func answerOK(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") }

func startOutside(b *testing.B) *outside {
	o := new(outside)
	hooks := serve(b, func(_ http.ResponseWriter, r *http.Request) { o.hookIDs.Store(r.Header.Get("Webhook-Id"), true) })
	collector := serve(b, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		o.exports.Add(1)
	})
	o.env = []string{
		"UPSTREAM=" + serve(b, o.serveAPI), "VENDOR=" + serve(b, o.serveChat), "VENDOR_KEY=" + vendorKey, "HOOKS=" + hooks,
		"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector, "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf",
	}
	return o
}

func (o *outside) serveAPI(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/rpc":
		var items []int
		if err := json.NewDecoder(r.Body).Decode(&items); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		o.served.add(r.Header.Get(callerHeader), "items", len(items))
	case "/feed":
		o.served.add(r.Header.Get(callerHeader), "feed", 1)
	case "/slow":
		time.Sleep(20 * time.Millisecond)
	}
	answerOK(w, r)
}

// serveChat answers like OpenAI's chat API, with a usage that the gateway cannot foresee.
func (o *outside) serveChat(w http.ResponseWriter, r *http.Request) {
	var call struct{ Stream bool }
	body, _ := io.ReadAll(r.Body)
	if json.Unmarshal(body, &call) != nil || r.Header.Get("Authorization") != "Bearer "+vendorKey {
		http.Error(w, "the body or the key is wrong", http.StatusBadRequest)
		return
	}
	input, output := 1+rand.IntN(100), 1+rand.IntN(100)
	o.served.add(r.Header.Get(callerHeader), "tokens", input+output)
	o.served.add(r.Header.Get(callerHeader), "budget", input*inputPrice+output*outputPrice)
	usage := fmt.Sprintf(`"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d}`, input, output, input+output)
	if !call.Stream {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"object":"chat.completion","choices":[{"message":{"content":"Hello."}}],%s}`, usage)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	const chunk = `data: {"object":"chat.completion.chunk","choices":[%s]%s}` + "\n\n"
	for range 5 {
		_, _ = fmt.Fprintf(w, chunk, `{"index":0,"delta":{"content":"Hello. "}}`, "")
		_ = http.NewResponseController(w).Flush()
		time.Sleep(2 * time.Millisecond)
	}
	_, _ = fmt.Fprintf(w, chunk, `{"index":0,"delta":{},"finish_reason":"stop"}`, "")
	_, _ = fmt.Fprintf(w, chunk+"data: [DONE]\n\n", "", ","+usage)
}

// wantNotified counts webhooks by their ids, because a Redis that restarts empty forgets which were sent.
func (o *outside) wantNotified(b *testing.B) {
	messages := 0
	for range o.hookIDs.Range {
		messages++
	}
	if messages != len(customers) {
		b.Errorf("%d different webhooks for %d customers", messages, len(customers))
	}
	if o.exports.Load() == 0 {
		b.Error("no traces arrived")
	}
}
