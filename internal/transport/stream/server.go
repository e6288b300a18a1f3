package stream

import (
	"bufio"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"google.golang.org/grpc/status"
)

const (
	// greetingTimeout is how long a new connection has for its handshake.
	greetingTimeout = 10 * time.Second
	// lastWrite is how long a stream that has ended waits for a client that does not read.
	lastWrite = time.Second
)

// NewHTTPServer returns one that serves the stream, and nothing else.
func NewHTTPServer(serve Server, logger *slog.Logger) *http.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", contentType)
		out := &replies{buffer: bufio.NewWriterSize(w, bufferBytes), control: http.NewResponseController(w)}
		ending := status.Convert(serve(r.Context(), newMessages(r.Body), out.send))
		out.end()
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", fmt.Sprint(uint32(ending.Code())))
		w.Header().Set(http.TrailerPrefix+"Grpc-Message", url.PathEscape(ending.Message()))
	})
	return &http.Server{
		Handler: mux, Protocols: onlyHTTP2(), ReadHeaderTimeout: greetingTimeout, IdleTimeout: greetingTimeout,
		// Both must be below 4 MiB.
		HTTP2:    &http.HTTP2Config{MaxReceiveBufferPerConnection: Window - 1, MaxReceiveBufferPerStream: Window - 1},
		ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelDebug),
	}
}

// replies keeps a sender away from a response whose handler has returned, where net/http would panic.
type replies struct {
	control *http.ResponseController

	mu     sync.Mutex
	buffer *bufio.Writer // nil after end
}

func (r *replies) send(frame []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.buffer == nil {
		return net.ErrClosed
	}
	if err := writeFrame(r.buffer, frame); err != nil {
		return err
	}
	return r.control.Flush()
}

func (r *replies) end() {
	_ = r.control.SetWriteDeadline(time.Now().Add(lastWrite)) // HTTP/2 always has deadlines
	r.mu.Lock()
	defer r.mu.Unlock()
	r.buffer = nil
}
