package etcdapi

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
)

// bearerProtocol is how a browser, which can set no header, gives its token: as the subprotocols "Bearer" and the token.
const bearerProtocol = "Bearer"

// overWebSockets also serves the gateway's routes over a WebSocket. Each message is a request, or a response.
func overWebSockets(gateway http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
			gateway.ServeHTTP(w, r)
			return
		}
		// It refuses a page from another origin, and answers any failure itself.
		conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{bearerProtocol}})
		if err != nil {
			return
		}
		serveWebSocket(conn, r, gateway)
	})
}

func serveWebSocket(conn *websocket.Conn, upgrade *http.Request, gateway http.Handler) {
	ctx, hangUp := context.WithCancel(upgrade.Context())
	defer hangUp()
	conn.SetReadLimit(maxJSON)
	body, requests := io.Pipe()
	r := upgrade.Clone(ctx)
	r.Method, r.Body, r.ContentLength = http.MethodPost, body, -1
	if token, found := strings.CutPrefix(r.Header.Get("Sec-WebSocket-Protocol"), bearerProtocol+","); found {
		r.Header.Set("Authorization", strings.TrimSpace(token))
	}
	many := takesManyRequests(r)
	var reading sync.WaitGroup
	reading.Go(func() {
		defer hangUp()
		passRequests(ctx, conn, requests, many)
	})
	responses := &messageWriter{ctx: ctx, conn: conn, body: body, header: http.Header{}}
	gateway.ServeHTTP(responses, r)
	responses.Flush()
	// These fail only for a client that has gone.
	_ = requests.Close()
	_ = conn.Close(websocket.StatusNormalClosure, "")
	reading.Wait()
}

// passRequests returns when the connection ends. It goes on reading after the last request, or it would not notice that.
func passRequests(ctx context.Context, conn *websocket.Conn, requests *io.PipeWriter, many bool) {
	defer requests.Close() //nolint:errcheck // it never fails
	for {
		_, message, err := conn.Reader(ctx)
		if err == nil {
			_, err = io.Copy(requests, message)
		}
		if err != nil {
			return // the client has gone, or has been told why it was cut off
		}
		if !many {
			_ = requests.Close() // it never fails
			<-conn.CloseRead(ctx).Done()
			return
		}
	}
}

// A messageWriter is the response of a request over a WebSocket. The gateway flushes after each message.
type messageWriter struct {
	ctx     context.Context
	conn    *websocket.Conn
	body    *io.PipeReader
	header  http.Header
	message bytes.Buffer
	failure error
}

func (m *messageWriter) Header() http.Header { return m.header }
func (*messageWriter) WriteHeader(int)       {}

// SetReadDeadline is for http.ResponseController. A deadline cannot be put off again.
func (m *messageWriter) SetReadDeadline(deadline time.Time) error {
	time.AfterFunc(time.Until(deadline), func() { _ = m.body.CloseWithError(os.ErrDeadlineExceeded) }) // it never fails
	return nil
}

func (m *messageWriter) Write(data []byte) (int, error) {
	if m.failure != nil {
		return 0, m.failure
	}
	return m.message.Write(data)
}

func (m *messageWriter) Flush() {
	if message := bytes.TrimSpace(m.message.Bytes()); len(message) > 0 && m.failure == nil {
		ctx, cancel := context.WithTimeout(m.ctx, drainTimeout)
		defer cancel()
		m.failure = m.conn.Write(ctx, websocket.MessageText, message)
	}
	m.message = bytes.Buffer{}
}
