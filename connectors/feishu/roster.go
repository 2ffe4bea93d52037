package feishu

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/transport/feishuapi"
)

// maxMemberPages is enough for a group of 10,000.
const maxMemberPages = 100

type memberPage struct {
	Items []struct {
		ID   string `json:"member_id"`
		Name string
	}
	More bool   `json:"has_more"`
	Next string `json:"page_token"`
}

// members returns a page of a group's members: the first for an empty token.
func (p *Platform) members(ctx context.Context, chat, token string) (memberPage, error) {
	query := url.Values{"member_id_type": {"open_id"}, "page_size": {"100"}}
	if token != "" {
		query.Set("page_token", token)
	}
	return feishuapi.Call[memberPage](ctx, p.api, feishuapi.Request{Method: http.MethodGet, Path: "im/v1/chats/" + feishuapi.ID(chat) + "/members", Query: query})
}

// InChat implements [connectors.Roster].
func (p *Platform) InChat(ctx context.Context, chat, user string) (bool, error) {
	token := ""
	for range maxMemberPages {
		page, err := p.members(ctx, chat, token)
		if err != nil {
			return false, classify(err)
		}
		for _, member := range page.Items {
			if member.ID == user {
				return true, nil
			}
		}
		if !page.More {
			return false, nil
		}
		token = page.Next
	}
	return false, &connectors.SendError{Fault: connectors.Permanent, Err: errors.New("the group has too many members to look through")}
}
