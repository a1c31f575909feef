package gateway

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/flyball/flyball/internal/door/gateway/http1"
)

// isWebSocket reports whether a header asks for the one upgrade that passes, or grants it.
// Another, to h2c above all, would open a tunnel for requests that no rule sees.
func isWebSocket(h http.Header) bool {
	upgrade := h["Upgrade"]
	return len(upgrade) == 1 && strings.EqualFold(upgrade[0], "websocket") &&
		httpguts.HeaderValuesContainsToken(h["Connection"], "Upgrade")
}

// tunnel passes a 101 on, and then the bytes of both sides until they have ended. On an error it has written nothing.
func (x *exchange) tunnel(response *http.Response) error {
	upstream, switched := response.Body.(http1.Tunnel)
	if !switched || !isWebSocket(response.Header) {
		return errors.New("it switched to a protocol that was not asked for")
	}
	client, buffered, err := x.w.Hijack()
	if err != nil {
		return err
	}
	defer client.Close()
	stop := context.AfterFunc(x.in.Context(), func() { _ = client.Close() })
	defer stop()

	granted := http.Response{StatusCode: response.StatusCode, ProtoMajor: 1, ProtoMinor: 1, Header: x.w.Header()}
	addEndToEnd(granted.Header, response.Header)
	granted.Header["Connection"], granted.Header["Upgrade"] = []string{"Upgrade"}, response.Header["Upgrade"]
	if granted.Write(buffered) != nil || buffered.Flush() != nil {
		return nil //nolint:nilerr // The client has gone.
	}
	early := io.LimitReader(buffered, int64(buffered.Reader.Buffered()))
	ended := make(chan error, 2)
	go func() { ended <- pump(upstream, io.MultiReader(early, client)) }()
	go func() { ended <- pump(client, upstream) }()
	if <-ended == nil {
		<-ended
	}
	return nil
}

// pump returns nil if it has passed on the end too, so that the other direction may go on.
func pump(to io.Writer, from io.Reader) error {
	if _, err := io.Copy(to, from); err != nil {
		return err
	}
	if half, ok := to.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
