package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"

	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/transport/listen"
)

// login takes the browser's return on a local port, or pasted from another machine's.
func login(ctx context.Context, client *control.Client, args []string) error {
	port, err := admin.CallbackPort.Call(ctx, client, args[0])
	if err != nil {
		return err
	}
	l, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	served, ended := make(chan error, 1), make(chan error, 1)
	defer func() {
		cancel()
		if err := <-served; err != nil {
			hint("The page for the browser's return failed: %v", err)
		}
	}()
	go func() {
		served <- listen.Serve(ctx, l, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, err := admin.FinishLogin.Call(r.Context(), client, r.URL.String()); err != nil {
				http.Error(w, err.Error(), http.StatusBadRequest)
				return
			}
			fmt.Fprintln(w, "You can close this page and go back to the terminal.")
		}))
	}()
	go func() {
		request := admin.LoginRequest{Name: args[0], RedirectURL: "http://" + l.Addr().String() + "/callback"}
		ended <- admin.Login.Stream(ctx, client, request, func(address string) error {
			hint("Open this in any browser. If the page it ends at does not load, paste that page's address here.")
			fmt.Println(harmless(address))
			return nil
		})
	}()
	for lines := readLines(); ; {
		select {
		case line, open := <-lines:
			if !open {
				lines = nil
				continue
			}
			if _, err := admin.FinishLogin.Call(ctx, client, line); err != nil {
				hint("%v", err)
			}
		case err := <-ended:
			if err == nil {
				hint("Signed in to %s.", args[0])
			}
			return err
		}
	}
}
