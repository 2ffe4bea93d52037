// Package listen serves HTTP the way all of Parley's ports do: with deadlines
// for slow clients, a check of Host and Origin, and a stop that frees the port
// at once and lets requests finish. It makes no requests of its own.
package listen

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/net/netutil"

	"github.com/parley/parley/internal/config"
)

const (
	maxConnections = 4096
	readTimeout    = 30 * time.Second
	writeTimeout   = 30 * time.Second
	// finishTimeout is how long requests may go on after their port has closed.
	finishTimeout = 10 * time.Minute
)

type closingKey struct{}

// Closing returns a context that ends when the request's port is closed. A
// stream that has no end of its own must end with it.
func Closing(r *http.Request) context.Context {
	if ctx, ok := r.Context().Value(closingKey{}).(context.Context); ok {
		return ctx
	}
	return context.Background()
}

// Bind opens a port.
func Bind(addr string) (net.Listener, error) {
	l, err := net.Listen("tcp", addr)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf(`%s is in use by another program; stop it, or change "port" in connectors.json`, addr)
	}
	return l, err
}

// Serve answers on l until ctx ends.
func Serve(ctx context.Context, l net.Listener, h http.Handler) error {
	return serve(ctx, patientListener{Listener: l}, h)
}

// ServeOperator is [Serve] for the operator's own commands, whose output may
// wait in a pager. One that stops reading is dropped only once ctx has ended.
func ServeOperator(ctx context.Context, l net.Listener, h http.Handler) error {
	return serve(ctx, patientListener{l, ctx}, h)
}

func serve(ctx context.Context, l patientListener, h http.Handler) error {
	server := &http.Server{
		Handler: h, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: readTimeout, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog:    slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
		BaseContext: func(net.Listener) context.Context { return context.WithValue(context.Background(), closingKey{}, ctx) },
	}
	served := make(chan error, 1)
	go func() { served <- server.Serve(netutil.LimitListener(l, maxConnections)) }()
	select {
	case err := <-served:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	}
	finishing, cancel := context.WithTimeout(context.Background(), finishTimeout)
	defer cancel()
	if err := server.Shutdown(finishing); err != nil {
		_ = server.Close() // the port is closed either way
	}
	if err := <-served; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

type patientListener struct {
	net.Listener
	grace context.Context // if set, writes have no deadline until it ends
}

func (l patientListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return patientConn{c, l.grace}, nil
}

// A patientConn gives each write its own deadline: a response may last for
// hours, but a client that stops reading is dropped.
type patientConn struct {
	net.Conn
	grace context.Context
}

func (c patientConn) Write(p []byte) (int, error) {
	setDeadline := func() error { return c.SetWriteDeadline(time.Now().Add(writeTimeout)) }
	if c.grace != nil && c.grace.Err() == nil {
		stop := context.AfterFunc(c.grace, func() { _ = setDeadline() }) // it fails only if the write does too
		defer stop()
	} else if err := setDeadline(); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

// Guard refuses requests that a web page could have made a browser send: those
// under a host name that we do not know, and those from another origin.
func Guard(l config.Listener, next http.Handler) http.Handler {
	allowed := []string{strings.ToLower(l.Host)}
	for _, name := range l.AllowedHosts {
		if _, rest, isURL := strings.Cut(name, "://"); isURL {
			name, _, _ = strings.Cut(rest, "/")
		}
		name = hostname(name)
		if name != "" { // an unset variable must not let in the origin "null"
			allowed = append(allowed, name)
		}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := hostname(r.Host)
		origin := r.Header.Get("Origin")
		// A name can be pointed at us by a stranger; an address cannot.
		ip, err := netip.ParseAddr(host)
		if host != "localhost" && !slices.Contains(allowed, host) && (err != nil || l.Loopback() && !ip.IsLoopback()) {
			http.Error(w, fmt.Sprintf(`The host name %q is not known here. Add it to "allowedHosts" in connectors.json.`, host), http.StatusForbidden)
			return
		}
		if u, err := url.Parse(origin); origin != "" && (err != nil || !strings.EqualFold(u.Host, r.Host) && !slices.Contains(allowed[1:], hostname(u.Host))) {
			http.Error(w, fmt.Sprintf(`Requests from %q are refused. Add it to "allowedHosts" in connectors.json.`, origin), http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func hostname(hostport string) string {
	return strings.ToLower((&url.URL{Host: hostport}).Hostname())
}
