package doors

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/protobuf/proto"

	"github.com/flyball/flyball/bench/internal/load"
)

// rateLimitCalls is a load.Load of ShouldRateLimit calls. Unlike h2load, it varies
// the key and reads each verdict; unlike gRPC's client, it leaves the cores to the server.
type rateLimitCalls struct {
	Addr                       string
	Keys, Connections, Streams int
}

func (l rateLimitCalls) Run(t testing.TB, seconds int) (result load.Result) {
	message, err := proto.Marshal(&rls.RateLimitRequest{Domain: "bench", Descriptors: []*common.RateLimitDescriptor{
		{Entries: []*common.RateLimitDescriptor_Entry{{Key: "user", Value: load.Key}}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	callers, start := make([]caller, l.Connections), time.Now()
	var running sync.WaitGroup
	for i := range callers {
		callers[i].body = append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
		running.Go(func() {
			if err := callers[i].run(l, start.Add(time.Duration(seconds)*time.Second)); err != nil {
				t.Error(err)
			}
		})
	}
	running.Wait()
	result.Elapsed = time.Since(start)
	var latencies []time.Duration
	for i := range callers {
		latencies = append(latencies, callers[i].latencies...)
		result.Refused += callers[i].refused
		result.Broken += callers[i].ended - int64(len(callers[i].latencies))
	}
	if result.Requests = int64(len(latencies)); result.Requests > 0 {
		slices.Sort(latencies)
		result.P99 = latencies[len(latencies)*99/100]
	}
	return result
}

// A caller keeps one connection's streams busy.
type caller struct {
	framer  *http2.Framer
	headers bytes.Buffer
	encoder *hpack.Encoder
	body    []byte // ends with the key
	stream  uint32
	started map[uint32]time.Time

	latencies      []time.Duration
	ended, refused int64
}

var (
	callHeaders = []hpack.HeaderField{
		{Name: ":method", Value: "POST"}, {Name: ":scheme", Value: "http"}, {Name: ":authority", Value: "bench"},
		{Name: ":path", Value: rls.RateLimitService_ShouldRateLimit_FullMethodName},
		{Name: "content-type", Value: "application/grpc"}, {Name: "te", Value: "trailers"},
	}
	verdictOK = []byte{1 << 3, byte(rls.RateLimitResponse_OK)} // the first field of an answer
)

func (c *caller) run(l rateLimitCalls, until time.Time) error {
	conn, err := net.Dial("tcp", l.Addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	in, out := bufio.NewReaderSize(conn, 64<<10), bufio.NewWriterSize(conn, 64<<10)
	c.framer, c.encoder, c.stream, c.started = http2.NewFramer(out, in), hpack.NewEncoder(&c.headers), 1, map[uint32]time.Time{}
	c.framer.SetReuseFrames()
	_, _ = out.WriteString(http2.ClientPreface)
	err = errors.Join(conn.SetDeadline(until.Add(30*time.Second)), c.framer.WriteSettings(), c.framer.WriteWindowUpdate(0, 1<<30))
	for err == nil {
		now := time.Now()
		for err == nil && len(c.started) < l.Streams && now.Before(until) {
			err = c.call(rand.IntN(l.Keys), now)
		}
		if err == nil && in.Buffered() == 0 {
			err = out.Flush()
		}
		if err != nil || len(c.started) == 0 {
			break
		}
		err = c.receive()
	}
	return err
}

func (c *caller) call(key int, now time.Time) error {
	c.headers.Reset()
	for _, field := range callHeaders {
		_ = c.encoder.WriteField(field)
	}
	c.body = strconv.AppendInt(c.body[:len(c.body)-len(load.Key)], int64(10_000_000+key), 10)
	id := c.stream
	c.stream, c.started[id] = id+2, now
	return errors.Join(
		c.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: c.headers.Bytes(), EndHeaders: true}),
		c.framer.WriteData(id, true, c.body))
}

func (c *caller) receive() error {
	frame, err := c.framer.ReadFrame()
	switch frame := frame.(type) {
	case *http2.DataFrame:
		c.latencies = append(c.latencies, time.Since(c.started[frame.StreamID]))
		if data := frame.Data(); len(data) < 5 || !bytes.HasPrefix(data[5:], verdictOK) {
			c.refused++
		}
	case *http2.HeadersFrame:
		if frame.StreamEnded() {
			delete(c.started, frame.StreamID)
			c.ended++
		}
	case *http2.PingFrame:
		return c.framer.WritePing(true, frame.Data)
	case *http2.SettingsFrame:
		if !frame.IsAck() {
			return c.framer.WriteSettingsAck()
		}
	case *http2.GoAwayFrame, *http2.RSTStreamFrame:
		return fmt.Errorf("the server sent %v", frame)
	}
	return err
}
