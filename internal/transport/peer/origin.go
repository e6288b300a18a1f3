package peer

import (
	"context"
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
