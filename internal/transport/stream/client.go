package stream

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
)

const (
	path        = "/" + Service + "/" + Method
	contentType = "application/grpc"
)

// onlyHTTP2 matters with TLS too: a node takes a caller that also offers HTTP/1.1 for a browser.
func onlyHTTP2() *http.Protocols {
	var protocols http.Protocols
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return &protocols
}

// Open is the Opener of net/http.
func Open(ctx context.Context, to Target) (Client, error) {
	transport := &http.Transport{
		Protocols: onlyHTTP2(), TLSClientConfig: to.TLS.Clone(), DisableCompression: true,
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) { return to.Dial(ctx, address) },
	}
	scheme := "http"
	if to.TLS != nil {
		scheme = "https"
	}
	conn, err := transport.NewClientConn(ctx, scheme, to.Address)
	if err != nil {
		return nil, err
	}
	body, requests := io.Pipe()
	c := &client{conn: conn, requests: requests, out: bufio.NewWriterSize(requests, bufferBytes)}
	// While it waits for more of the body, net/http does not look at the context.
	c.keep = context.AfterFunc(ctx, func() { _ = c.hangUp() }) // Receive reports the end
	request := &http.Request{
		Method: http.MethodPost, URL: &url.URL{Scheme: scheme, Host: to.Address, Path: path}, Body: body,
		Header: http.Header{"Content-Type": {contentType}, "Te": {"trailers"}},
	}
	c.response, err = conn.RoundTrip(request.WithContext(ctx)) //nolint:bodyclose // it ends with the connection
	if err == nil && c.response.StatusCode != http.StatusOK {
		err = fmt.Errorf("it is no Picket node, and answers %s", c.response.Status)
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	c.in = newMessages(c.response.Body)
	return c, nil
}

type client struct {
	conn     *http.ClientConn
	keep     func() bool
	requests *io.PipeWriter
	out      *bufio.Writer
	response *http.Response
	in       messages
}

func (c *client) Send(frame []byte) error { return writeFrame(c.out, frame) }

func (c *client) Receive() ([]byte, error) {
	frame, err := c.in.readFrame()
	if !errors.Is(err, io.EOF) {
		return frame, err
	}
	// A server that has sent nothing puts its status among the headers.
	why, err := url.PathUnescape(cmp.Or(c.response.Trailer.Get("Grpc-Message"), c.response.Header.Get("Grpc-Message"), "the node has ended the stream"))
	return nil, cmp.Or(err, errors.New(why))
}

func (c *client) Close() error {
	c.keep()
	return c.hangUp()
}

func (c *client) hangUp() error {
	return errors.Join(c.conn.Close(), c.requests.CloseWithError(net.ErrClosed))
}
