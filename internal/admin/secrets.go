package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/toolcenter/mcpclient"
)

// What `parley secret` can ask.
const (
	SetSecret    control.Op[SecretRequest, control.None] = "secret/set"
	RemoveSecret control.Op[SecretRequest, control.None] = "secret/remove"
	// ListSecrets takes a person, and gives only names.
	ListSecrets control.Op[string, []string] = "secret/list"
)

// A SecretRequest names a person's value. Only setting one needs Value.
type SecretRequest struct{ Person, Name, Value string }

// Secrets manages the values that ${person:NAME} stands for.
type Secrets struct {
	Servers *mcpclient.Manager
	People  *people.People
}

func (s Secrets) handle(mux *http.ServeMux, disk Disk) {
	SetSecret.Handle(mux, s.set)
	RemoveSecret.Handle(mux, withdrawing(disk, s.remove))
	ListSecrets.Handle(mux, s.list)
}

func (s Secrets) person(ctx context.Context, ref string) (string, error) {
	if ref == "" {
		return "", errors.New("say whose with --person; `parley pair list` shows who is known")
	}
	return personOf(ctx, s.People, ref)
}

func (s Secrets) set(ctx context.Context, in SecretRequest) (done control.None, err error) {
	person, err := s.person(ctx, in.Person)
	if err != nil {
		return done, err
	}
	return done, s.Servers.SetValue(ctx, person, in.Name, in.Value)
}

func (s Secrets) list(ctx context.Context, ref string) ([]string, error) {
	person, err := s.person(ctx, ref)
	if err != nil {
		return nil, err
	}
	return s.Servers.ValueNames(ctx, person)
}

func (s Secrets) remove(ctx context.Context, in SecretRequest) (done control.None, err error) {
	person, err := s.person(ctx, in.Person)
	if err != nil {
		return done, err
	}
	names, err := s.Servers.ValueNames(ctx, person)
	if err != nil {
		return done, err
	}
	if !slices.Contains(names, in.Name) {
		return done, fmt.Errorf("%s has no value of that name; `parley secret list --person %[1]s` shows theirs", in.Person)
	}
	return done, s.Servers.RemoveValue(ctx, person, in.Name)
}
