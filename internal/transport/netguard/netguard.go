// Package netguard keeps addresses that a model chose away from this machine
// and its private networks. It wraps outbound's transport, and makes no requests of its own.
package netguard

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/parley/parley/internal/transport/outbound"
)

// reserved are the ranges, beyond loopback, private and link-local ones, that
// are not the public internet or that can lead to any IPv4 address.
var reserved = prefixes("0.0.0.0/8", "100.64.0.0/10", "168.63.129.16/32", "192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4",
	"::/96", "64:ff9b:1::/48", "2001::/32", "2002::/16", "fec0::/10")

var nat64 = netip.MustParsePrefix("64:ff9b::/96")

// prefixes parses networks and single addresses, and skips anything else.
func prefixes(entries ...string) (parsed []netip.Prefix) {
	for _, entry := range entries {
		if prefix, err := netip.ParsePrefix(entry); err == nil {
			parsed = append(parsed, prefix)
		} else if ip, err := netip.ParseAddr(entry); err == nil {
			parsed = append(parsed, netip.PrefixFrom(ip, ip.BitLen()))
		}
	}
	return parsed
}

func contains(ranges []netip.Prefix, ip netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(ip) })
}

// Public reports whether an address is on the public internet.
func Public(ip netip.Addr) bool {
	ip = ip.Unmap().WithZone("")
	if nat64.Contains(ip) {
		raw := ip.As16()
		ip = netip.AddrFrom4([4]byte(raw[12:]))
	}
	return ip.IsGlobalUnicast() && !ip.IsPrivate() && !contains(reserved, ip)
}

// A Refusal is an address that the guard will not dial.
type Refusal struct{ IP netip.Addr }

func (r Refusal) Error() string {
	return fmt.Sprintf(`%s is a private or local address; the owner can permit it in tools.json under "webFetch": {"allow": [...]}`, r.IP)
}

// Transport checks each address as it is dialled, so neither a redirect nor a
// name that changes its answer gets past. allow lists the addresses, networks,
// host names and host:port pairs that are exempt. It uses no proxy, since a
// proxy would do the dialling.
func Transport(allow []string) *http.Transport {
	exempt := prefixes(allow...)
	open := &net.Dialer{Timeout: 15 * time.Second}
	guarded := &net.Dialer{Timeout: open.Timeout, Control: func(_, address string, _ syscall.RawConn) error {
		target, err := netip.ParseAddrPort(address)
		if ip := target.Addr().Unmap(); err != nil || !Public(ip) && !contains(exempt, ip) {
			return Refusal{ip}
		}
		return nil
	}}
	t := outbound.Transport("")
	t.Proxy = nil
	t.MaxIdleConns = 16
	t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		host, _, _ := net.SplitHostPort(address) // a bad address fails below
		if slices.ContainsFunc(allow, func(name string) bool { return strings.EqualFold(name, host) || strings.EqualFold(name, address) }) {
			return open.DialContext(ctx, network, address)
		}
		return guarded.DialContext(ctx, network, address)
	}
	return t
}
