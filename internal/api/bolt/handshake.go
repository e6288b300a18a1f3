package bolt

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
)

// The door speaks the versions from 5.0 to 5.highestMinor. Later ones promise GQL's status codes, which the engine does not have.
const (
	major        = 5
	highestMinor = 4
	// From logonMinor on, the login is a message of its own.
	logonMinor     = 1
	telemetryMinor = 4
)

const (
	magic        = "\x60\x60\xB0\x17"
	tlsHandshake = 0x16 // the first byte of one
	httpResponse = "HTTP/1.0 400 Bad Request\r\nContent-Length: 29\r\n\r\nThis port speaks only Bolt.\r\n"
)

var (
	errNoHandshake = fmt.Errorf("the client did not finish its handshake in %s", loginTime)
	errHTTP        = errors.New("the client speaks HTTP, WebSocket or gRPC, and this port only Bolt over TCP")
	errWantsTLS    = errors.New("the client speaks TLS, and this node has no certificate: use neo4j:// in place of neo4j+s://, or give the node --cert-file")
	errLacksTLS    = errors.New("this node speaks only TLS: use neo4j+s:// in place of neo4j://")

	httpMethod = regexp.MustCompile(`^[A-Z]{3}[A-Z ]$`)
)

// A bufferedConn reads through a buffer.
type bufferedConn struct {
	net.Conn
	reader *bufio.Reader
}

func buffered(conn net.Conn) bufferedConn { return bufferedConn{conn, bufio.NewReader(conn)} }

func (c bufferedConn) Read(b []byte) (int, error) { return c.reader.Read(b) }

// shakeHands returns the connection to go on with, and the minor version that it speaks.
func shakeHands(raw net.Conn, security *tls.Config) (_ bufferedConn, minor byte, _ error) {
	conn, err := secure(buffered(raw), security)
	if err != nil {
		return conn, 0, err
	}
	var start [len(magic)]byte
	if _, err := io.ReadFull(conn, start[:]); err != nil {
		return conn, 0, err
	}
	switch {
	case httpMethod.Match(start[:]):
		_, err := io.WriteString(conn, httpResponse)
		return conn, 0, errors.Join(errHTTP, err)
	case string(start[:]) != magic:
		return conn, 0, fmt.Errorf("the client does not speak Bolt: it began with % x", start)
	}

	var offers [16]byte
	if _, err := io.ReadFull(conn, offers[:]); err != nil {
		return conn, 0, err
	}
	minor, agreed := chooseVersion(offers)
	if !agreed {
		_, err := conn.Write([]byte{0, 0, 0, 0})
		return conn, 0, errors.Join(fmt.Errorf("the client offers no version of Bolt from 5.0 to 5.%d (% x): use a driver of version 5 or later", highestMinor, offers), err)
	}
	_, err = conn.Write([]byte{0, 0, minor, major})
	return conn, minor, err
}

// secure starts TLS if the node has it, and refuses a client that expects otherwise.
func secure(conn bufferedConn, security *tls.Config) (bufferedConn, error) {
	first, err := conn.reader.Peek(1)
	if err != nil {
		return conn, err
	}
	switch wanted := first[0] == tlsHandshake; {
	case wanted && security == nil:
		return conn, errWantsTLS
	case wanted:
		secured := tls.Server(conn, security)
		return buffered(secured), secured.Handshake()
	case security != nil:
		return conn, errLacksTLS
	}
	return conn, nil
}

// chooseVersion takes the first of four offers that fits. Each is a byte that
// is not used, how many minor versions below it will do too, a minor and a major.
func chooseVersion(offers [16]byte) (minor byte, agreed bool) {
	for offer := range slices.Chunk(offers[:], 4) {
		lowest := int(offer[2]) - int(offer[1])
		if offer[3] == major && lowest <= highestMinor {
			return min(offer[2], highestMinor), true
		}
	}
	return 0, false
}
