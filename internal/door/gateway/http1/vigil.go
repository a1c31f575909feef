package http1

import (
	"net/http"
	"time"
)

// keepVigil tells the upstream that the client has gone, by closing only our half.
// It closes the connection, and then the channel, once the upstream has answered or closed, or patience is over.
func keepVigil(c *conn, patience time.Duration) <-chan struct{} {
	letGo := make(chan struct{})
	go func() {
		defer close(letGo)
		defer c.cut()
		_ = c.socket.SetReadDeadline(time.Now().Add(patience))
		_ = c.closeWrite()
		for c.skipInterim() {
		}
	}()
	return letGo
}

// skipInterim waits for the upstream's next response, and reports whether that was a 1xx, after which it works on.
func (c *conn) skipInterim() bool {
	response, err := http.ReadResponse(c.reader, nil)
	return err == nil && response.StatusCode < http.StatusOK && response.StatusCode != http.StatusSwitchingProtocols
}
