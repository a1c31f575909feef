package http1

import (
	"bytes"
	"errors"
	"io"
	"net/http"
)

// A Body is that of a response.
type Body struct {
	trip            *trip // It is nil once the Body is closed.
	source          io.Reader
	reusable, ended bool
}

func (b *Body) Read(p []byte) (int, error) {
	if b.trip == nil {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := b.trip.read(b.source, p)
	b.ended = errors.Is(err, io.EOF)
	return n, err
}

// SeemsWhole reports whether what has come of a body of unknown length ends like a last chunk.
func (b *Body) SeemsWhole() bool {
	reader := b.trip.conn.reader
	arrived, _ := reader.Peek(reader.Buffered())
	return bytes.HasSuffix(arrived, []byte("\r\n0\r\n\r\n"))
}

// Close keeps the connection for another request if the body was read to its end. It may then wait for the request's own body.
func (b *Body) Close() error {
	t := b.trip
	if t == nil {
		return nil
	}
	b.trip = nil
	if b.ended {
		t.upload.outlastResponse()
	}
	t.finish(b.reusable && b.ended)
	return nil
}

// A Tunnel is a connection that has switched protocols.
type Tunnel struct{ trip *trip }

func (t Tunnel) Read(p []byte) (int, error)  { return t.trip.read(t.trip.conn.reader, p) }
func (t Tunnel) Write(p []byte) (int, error) { return t.trip.write(p) }

// CloseWrite tells the upstream that nothing more will come.
func (t Tunnel) CloseWrite() error { return t.trip.conn.closeWrite() }

// Close ends the connection.
func (t Tunnel) Close() error {
	t.trip.finish(false)
	return nil
}
