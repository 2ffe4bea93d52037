// Package feishuapi calls Feishu's and Lark's REST API through the SDK's core,
// for the connector and for the workspace tools. It reaches the network through
// outbound, and keeps its token only in memory.
package feishuapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	larkcore "github.com/larksuite/oapi-sdk-go/v3/core"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/transport/outbound"
)

const (
	CodeRateLimit        = 99991400
	CodeQuotaSpent       = 99991403
	CodeBadTenantToken   = 99991663
	CodeBadUserToken     = 99991668
	CodeExpiredUserToken = 99991677
	CodeAppLacksScope    = 99991672
	CodeUserLacksScope   = 99991679
)

// ErrTooBig is a reply over its request's limit.
var ErrTooBig = errors.New("the reply is too big")

// An Error is Feishu's refusal.
type Error struct {
	Status, Code int
	Message      string
	RetryAfter   time.Duration
	// Scopes are the missing ones, any of which would do.
	Scopes []string
}

func (e *Error) Error() string {
	switch e.Code {
	case CodeQuotaSpent:
		return "Feishu's monthly quota of API calls is used up (99991403); it starts again next month, or with a paid plan"
	case CodeAppLacksScope:
		return fmt.Sprintf("the app lacks the scope %s (99991672); enable it in the developer console and publish a new version", strings.Join(e.Scopes, " or "))
	}
	return fmt.Sprintf("Feishu answered %d: %s", max(e.Code, e.Status), e.Message)
}

// Code returns the code of a refusal, or 0 for any other error.
func Code(err error) int {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Code
	}
	return 0
}

// Options configure a [Client].
type Options struct {
	AppID, AppSecret string
	BaseURL, Proxy   string
	// Metered, if set, is called for each call that counts against the monthly quota.
	Metered func()
	// Secret, if set, is told each token, to keep it out of logs.
	Secret func(...string)
}

// A Client is one app. It is safe for concurrent use.
type Client struct {
	options Options
	// HTTP goes through the app's proxy.
	HTTP   *http.Client
	config *larkcore.Config

	// The SDK's own token cache is shared by the whole process and keeps a
	// token that was refused, so we hold ours.
	tokenLock chan struct{}
	token     string
	expires   time.Time
}

// New returns a client that has not yet called Feishu.
func New(o Options) *Client {
	c := &Client{options: o, HTTP: outbound.Client(o.Proxy), tokenLock: make(chan struct{}, 1)}
	c.config = &larkcore.Config{BaseUrl: o.BaseURL, AppId: o.AppID, AppSecret: o.AppSecret, AppType: larkcore.AppTypeSelfBuilt,
		Logger: silent{}, HttpClient: boundedClient{c.HTTP}}
	larkcore.NewSerialization(c.config)
	return c
}

// silent is a logger for the SDK, whose lines hold tokens and message bodies.
type silent struct{}

func (silent) Debug(context.Context, ...any) {}

func (silent) Info(context.Context, ...any) {}

func (silent) Warn(context.Context, ...any) {}

func (silent) Error(context.Context, ...any) {}

// An exchange travels in a request's context, because the SDK reads replies
// whole and rewords network errors.
type exchange struct {
	limit int64
	err   error
}

type exchangeKey struct{}

type boundedClient struct{ *http.Client }

func (c boundedClient) Do(req *http.Request) (*http.Response, error) {
	x := req.Context().Value(exchangeKey{}).(*exchange)
	resp, err := c.Client.Do(req)
	x.err = err
	if err == nil {
		resp.Body = http.MaxBytesReader(nil, resp.Body, x.limit)
	}
	return resp, err
}

// A Request is one call. Path is below /open-apis/, with its ids escaped.
type Request struct {
	Method, Path string
	Query        url.Values
	// Body is sent as JSON, unless it is a [*larkcore.Formdata].
	Body any
	// AsUser makes the call with UserToken alone, and never as the app.
	AsUser    bool
	UserToken string
	// DownloadLimit, if set, makes the reply a file of at most that many bytes.
	DownloadLimit int
}

// Call makes a request and decodes the "data" of its reply.
func Call[Data any](ctx context.Context, c *Client, r Request) (Data, error) {
	var reply struct{ Data Data }
	body, err := c.Do(ctx, r)
	if err == nil && json.Unmarshal(body, &reply) != nil {
		err = errors.New("the reply from Feishu could not be read")
	}
	return reply.Data, err
}

// Do makes a request and returns the body of its reply.
func (c *Client) Do(ctx context.Context, r Request) ([]byte, error) {
	if r.AsUser {
		if r.UserToken == "" {
			return nil, errors.New("there is no user token")
		}
		return c.send(ctx, r, larkcore.AccessTokenTypeUser, larkcore.WithUserAccessToken(r.UserToken))
	}
	for refused := ""; ; {
		token, err := c.tenantToken(ctx, refused)
		if err != nil {
			return nil, err
		}
		body, err := c.send(ctx, r, larkcore.AccessTokenTypeTenant, larkcore.WithTenantAccessToken(token))
		if Code(err) != CodeBadTenantToken || refused != "" {
			return body, err
		}
		refused = token
	}
}

func (c *Client) tenantToken(ctx context.Context, refused string) (string, error) {
	select {
	case c.tokenLock <- struct{}{}:
		defer func() { <-c.tokenLock }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	if c.token != refused && time.Now().Before(c.expires) {
		return c.token, nil
	}
	body, err := c.send(ctx, Request{Method: http.MethodPost, Path: "auth/v3/tenant_access_token/internal",
		Body: larkcore.SelfBuiltTenantAccessTokenReq{AppID: c.options.AppID, AppSecret: c.options.AppSecret}}, larkcore.AccessTokenTypeNone)
	if refusal, ok := errors.AsType[*Error](err); ok && refusal.Status < 500 && refusal.RetryAfter == 0 {
		// Not wrapped: this says nothing about the call that needed the token.
		return "", fmt.Errorf(`the app's credentials are refused (%s); check "appId" and "appSecret", and that "domain" is the app's brand, feishu or lark`, refusal.Error())
	}
	var reply struct {
		Token   string `json:"tenant_access_token"`
		Seconds int    `json:"expire"`
	}
	if err != nil || json.Unmarshal(body, &reply) != nil || reply.Token == "" {
		return "", errors.Join(errors.New("no token could be had from Feishu"), err)
	}
	if c.options.Secret != nil {
		c.options.Secret(reply.Token)
	}
	c.token = reply.Token
	c.expires = time.Now().Add(time.Duration(reply.Seconds) * time.Second * 9 / 10)
	return c.token, nil
}

func (c *Client) send(ctx context.Context, r Request, kind larkcore.AccessTokenType, options ...larkcore.RequestOptionFunc) ([]byte, error) {
	x := &exchange{limit: 16 << 20}
	if r.DownloadLimit > 0 {
		x.limit = int64(r.DownloadLimit)
		options = append(options, larkcore.WithFileDownload())
	}
	if c.options.Metered != nil && kind != larkcore.AccessTokenTypeNone {
		c.options.Metered()
	}
	resp, err := larkcore.Request(context.WithValue(ctx, exchangeKey{}, x), &larkcore.ApiReq{HttpMethod: r.Method, ApiPath: "/open-apis/" + r.Path,
		Body: r.Body, QueryParams: larkcore.QueryParams(r.Query), SupportedAccessTokenTypes: []larkcore.AccessTokenType{kind}}, c.config, options...)
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return nil, ErrTooBig
	case x.err != nil:
		return nil, errors.New("cannot reach Feishu: " + outbound.Explain(x.err))
	case err != nil:
		return nil, errors.New("the exchange with Feishu failed: " + text.Line(outbound.Explain(err), 200))
	case r.DownloadLimit > 0 && resp.StatusCode == http.StatusOK:
		return resp.RawBody, nil
	}
	return resp.RawBody, refusalIn(resp)
}

func refusalIn(resp *larkcore.ApiResp) error {
	var reply larkcore.CodeError
	if json.Unmarshal(resp.RawBody, &reply) == nil && reply.Code == 0 && resp.StatusCode/100 == 2 {
		return nil
	}
	e := &Error{Status: resp.StatusCode, Code: reply.Code, Message: cmp.Or(text.Line(reply.Msg, 300), http.StatusText(resp.StatusCode))}
	const chatRateLimit = 230020
	if e.Code == CodeRateLimit || e.Code == chatRateLimit || e.Status == http.StatusTooManyRequests {
		seconds, _ := strconv.Atoi(resp.Header.Get("x-ogw-ratelimit-reset")) // one second if it is missing
		e.RetryAfter = time.Duration(min(max(seconds, 1), 3600)) * time.Second
	}
	if reply.Err != nil {
		for _, violation := range reply.Err.PermissionViolations {
			e.Scopes = append(e.Scopes, violation.Subject)
		}
	}
	return e
}

// ID makes an id from outside safe as one segment of a path.
func ID(id string) string {
	return strings.NewReplacer(":", "%3A", ".", "%2E").Replace(url.PathEscape(id))
}
