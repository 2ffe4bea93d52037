package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/larksuite/oapi-sdk-go/v3/scene/registration"
	"golang.org/x/term"
	"rsc.io/qr"

	"github.com/parley/parley/connectors/feishu"
	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/config"
	feishutools "github.com/parley/parley/toolcenter/feishu"
)

const (
	qrMenu = "Feishu or Lark: create an app by QR code"
	qrFlag = "feishu-qr"
	qrHelp = "create a Feishu or Lark app by QR code"
)

func (f *botForm) offersQR() bool { return f.Name == config.FeishuPlatform.Name }

// createFeishuApp fills in the choice with an app that the operator makes by scanning a code.
func (s *setup) createFeishuApp(choice *admin.BotChoice) error {
	ctx, cancel := context.WithTimeout(s.ctx, 15*time.Minute)
	defer cancel()
	picture := filepath.Join(s.client.Dir, "feishu-qr.png")
	defer os.Remove(picture)
	options := &registration.Options{Source: "parley", CreateOnly: true, AppPreset: &registration.AppPreset{Name: "Parley"},
		Addons: &registration.AppAddons{
			Preset:    new(false), // the default template would add scopes and events that Parley never uses
			Scopes:    registration.AppAddonsScopes{Tenant: feishu.Scopes, User: feishutools.Scopes()},
			Events:    registration.AppAddonsEvents{Items: registration.AppAddonsEventItems{Tenant: []string{"im.message.receive_v1", "im.message.recalled_v1"}}},
			Callbacks: registration.AppAddonsCallbacks{Items: []string{"card.action.trigger"}},
		},
		OnQRCode: func(code *registration.QRCodeInfo) {
			hint("Open this link, or scan the code with Feishu or Lark:\n%s\n%s\nWaiting...", code.URL, showCode(code.URL, picture))
		},
	}
	domain := choice.Values["domain"]
	custom := strings.Contains(domain, "://")
	if custom {
		options.Domain, options.LarkDomain = domain, domain
	}
	muteStdout()
	made, err := registration.RegisterApp(ctx, options)
	os.Stdout = stdout
	if err != nil {
		return err
	}
	choice.Values["appId"], choice.Values["appSecret"] = made.ClientID, made.ClientSecret
	if made.UserInfo != nil {
		choice.Owner = &made.UserInfo.OpenID
		if !custom {
			choice.Values["domain"] = cmp.Or(made.UserInfo.TenantBrand, "feishu")
		}
	}
	return nil
}

const margin = 2

// showCode draws the link as a QR code. The link lists every scope, so the code is
// large: if the terminal is too small for it, it is saved as a picture instead.
func showCode(link, picture string) string {
	code, err := qr.Encode(link, qr.L)
	if err != nil {
		return "The link is too long for a QR code."
	}
	columns, rows := code.Size+2*margin, (code.Size+1)/2+margin+2
	if width, height, err := term.GetSize(int(os.Stderr.Fd())); err != nil || width >= columns && height >= rows {
		return draw(code)
	}
	note := fmt.Sprintf("The code needs a window of %d columns and %d rows", columns, rows)
	if os.WriteFile(picture, code.PNG(), 0o600) != nil {
		return note + "."
	}
	return note + ", so it is saved as a picture: " + picture
}

// draw puts two rows of modules in each line, black on white whatever the terminal's colours.
func draw(code *qr.Code) string {
	blocks := map[[2]bool]string{{false, false}: " ", {true, false}: "▀", {false, true}: "▄", {true, true}: "█"}
	var out strings.Builder
	for y := -margin; y < code.Size+margin; y += 2 {
		out.WriteString("\x1b[30;107m")
		for x := -margin; x < code.Size+margin; x++ {
			out.WriteString(blocks[[2]bool{code.Black(x, y), code.Black(x, y+1)}])
		}
		out.WriteString("\x1b[0m\n")
	}
	return strings.TrimSuffix(out.String(), "\n")
}
