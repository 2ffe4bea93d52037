package netguard

import (
	"net/netip"
	"strings"
	"testing"
)

// The addresses are only judged here, never dialled.
func TestPublic(t *testing.T) {
	for want, addresses := range map[bool]string{
		true: "1.1.1.1 172.32.0.1 100.128.0.1 2606:4700::1 ::ffff:1.1.1.1 64:ff9b::101:101",
		false: "127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 10.0.0.1 172.16.0.1 192.168.0.1 169.254.0.1 100.64.0.1 198.18.0.1 224.0.0.1 255.255.255.255 " +
			":: ::1 fe80::1%eth0 fd00::1 ff02::1 ::ffff:127.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:7f00:1::",
	} {
		for address := range strings.FieldsSeq(addresses) {
			if Public(netip.MustParseAddr(address)) != want {
				t.Errorf("Public(%s) is not %v", address, want)
			}
		}
	}
}
