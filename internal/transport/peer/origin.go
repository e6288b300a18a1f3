package peer

import (
	"context"
	"crypto/tls"
	"net"
)

// An Origin is the remote address of a client's connection, with what the connection has shown of the client.
// The Mux ends TLS, so the servers behind it learn of a certificate only in this way.
type Origin struct {
	net.Addr
	// CommonName is that of the client's certificate, if it has shown one from the trusted authority.
	CommonName string
	local      net.Addr
}

// NewOrigin describes the client of a connection. One that has TLS must have finished its handshake.
func NewOrigin(conn net.Conn) *Origin {
	origin := &Origin{Addr: conn.RemoteAddr(), local: conn.LocalAddr()}
	if secure, ok := conn.(*tls.Conn); ok {
		if chains := secure.ConnectionState().VerifiedChains; len(chains) > 0 {
			origin.CommonName = chains[0][0].Subject.CommonName
		}
	}
	return origin
}

// Host returns the client's IP address.
func (o *Origin) Host() string { return ipOf(o.Addr).String() }

// OnThisMachine reports whether the client runs beside the node.
func (o *Origin) OnThisMachine() bool {
	remote := ipOf(o.Addr)
	return remote.IsLoopback() || remote != nil && remote.Equal(ipOf(o.local))
}

func ipOf(address net.Addr) net.IP {
	if tcp, ok := address.(*net.TCPAddr); ok {
		return tcp.IP
	}
	return nil
}

type clientConn struct {
	net.Conn
	origin *Origin
}

func (c clientConn) RemoteAddr() net.Addr { return c.origin }

type originKey struct{}

// WithOrigin notes a connection's remote address, if it is an Origin.
func WithOrigin(ctx context.Context, remote net.Addr) context.Context {
	return context.WithValue(ctx, originKey{}, remote)
}

// OriginOf returns nil for a call that has not come through a Mux.
func OriginOf(ctx context.Context) *Origin {
	origin, _ := ctx.Value(originKey{}).(*Origin)
	return origin
}
