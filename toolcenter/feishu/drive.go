package feishu

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"

	larkcore "github.com/larksuite/oapi-sdk-go/v3/core"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/transport/feishuapi"
	"github.com/parley/parley/toolcenter/workspace"
)

const (
	scopeUpload = "drive:file:upload"
	scopeMeta   = "drive:drive.metadata:readonly"
)

func driveTools() []spec {
	return []spec{
		define("drive", "list", "List a Drive folder.", reads, "space:document:retrieve", (*user).listFolder),
		define("drive", "search", "Search docs, sheets, Bases and files.", reads, scopeSearch, func(u *user, in searchInput) (string, error) { return u.search(in, false) }),
		define("drive", "upload", "Upload a workspace file to Drive.", writes, scopeUpload, (*user).upload),
		define("drive", "save_attachment", "Save a file from this chat to Drive.", writes, scopeUpload, (*user).saveAttachment),
		define("drive", "download", "Download a Drive file to the workspace.", writes, "drive:file:download "+scopeMeta, (*user).download),
		define("drive", "create_folder", "Create a Drive folder.", writes, "space:folder:create", (*user).createFolder),
		define("drive", "share", "Share a doc, file or folder.", deletesOrShares, "docs:permission.member:create", (*user).share),
	}
}

type folderInput struct {
	Folder string `json:"folder,omitempty" jsonschema:"link or token; the default is the person's own top folder"`
}

type listFolderInput struct {
	folderInput
	paged
}

func (u *user) listFolder(in listFolderInput) (string, error) {
	type file struct{ Name, Type, Token, URL string }
	files, next, err := list[file](u, in.PageToken, listed, listed, values("folder_token", u.parse(in.Folder, "folder").token), "drive/v1/files")
	return lines(files, next, func(f file) string {
		return fmt.Sprintf("%s [%s] %s", f.Name, f.Type, cmp.Or(f.URL, u.parse(f.Token, f.Type).link()))
	}), err
}

type uploadInput struct {
	Path string `json:"path" jsonschema:"in the workspace"`
	Name string `json:"name,omitempty"`
	folderInput
}

type tokenReply struct {
	Token, URL string
	FileToken  string `json:"file_token"`
}

func (u *user) upload(in uploadInput) (string, error) {
	data, err := u.options.Workspaces.Read(u.caller.Conversation, in.Path, workspace.MaxFileBytes)
	if err != nil || len(data) == 0 {
		return "", cmp.Or(err, errors.New("the file is empty, and Drive refuses empty files"))
	}
	name := cmp.Or(in.Name, path.Base(in.Path))
	form := larkcore.NewFormdata().AddField("file_name", name).AddField("parent_type", "explorer").AddField("parent_node", u.parse(in.Folder, "folder").token).
		AddField("size", len(data)).AddFile("file", bytes.NewReader(data))
	made, err := post[tokenReply](u, form, "drive/v1/files/upload_all")
	return "Uploaded " + name + " " + u.parse(made.FileToken, "file").link(), err
}

type attachmentInput struct {
	Attachment string `json:"attachment" jsonschema:"its path, as the message gives it"`
	Name       string `json:"name,omitempty" jsonschema:"its name in Drive"`
	folderInput
}

// saveAttachment takes the copy that the turn saved when the file arrived.
func (u *user) saveAttachment(in attachmentInput) (string, error) {
	return u.upload(uploadInput{Path: "attachments/" + path.Base(in.Attachment), Name: in.Name, folderInput: in.folderInput})
}

type fileInput struct {
	File string `json:"file" jsonschema:"link or token"`
}

func (u *user) download(in fileInput) (string, error) {
	file, err := u.resolve(in.File, "file")
	if err != nil {
		return "", err
	}
	type doc struct {
		Token string `json:"doc_token"`
		Type  string `json:"doc_type"`
	}
	meta, err := post[struct{ Metas []struct{ Title string } }](u, struct {
		Docs []doc `json:"request_docs"`
	}{[]doc{{file.token, file.kind}}}, "drive/v1/metas/batch_query")
	if err != nil || len(meta.Metas) == 0 {
		return "", cmp.Or(err, errors.New("there is no such file, or it is not shared with this person"))
	}
	data, err := u.do(feishuapi.Request{Method: http.MethodGet, Path: "drive/v1/files/" + feishuapi.ID(file.token) + "/download", DownloadLimit: workspace.MaxFileBytes})
	if errors.Is(err, feishuapi.ErrTooBig) {
		err = errors.New("the file is over the limit of " + text.Size(workspace.MaxFileBytes))
	}
	if err != nil {
		return "", err
	}
	saved, err := u.options.Workspaces.Add(u.caller.Conversation, "downloads", meta.Metas[0].Title, data)
	return fmt.Sprintf("Saved %s as %s (%d bytes)", file.link(), saved, len(data)), err
}

type createFolderInput struct {
	Name string `json:"name"`
	folderInput
}

func (u *user) createFolder(in createFolderInput) (string, error) {
	made, err := post[tokenReply](u, struct {
		Name   string `json:"name"`
		Parent string `json:"folder_token"`
	}{in.Name, u.parse(in.Folder, "folder").token}, "drive/v1/files/create_folder")
	return "Created " + cmp.Or(made.URL, u.parse(made.Token, "folder").link()), err
}

type shareInput struct {
	fileInput
	Type       string `json:"type,omitempty" enum:"docx sheet bitable file folder wiki" jsonschema:"needed with a bare token"`
	With       string `json:"with" jsonschema:"a name, open_id or email, or: this chat"`
	Permission string `json:"permission" enum:"view edit full_access"`
}

func (u *user) share(in shareInput) (_ string, err error) {
	file := u.parse(in.File, in.Type)
	if file.kind == "" {
		return "", errors.New("give the link, or the type with the token")
	}
	member := struct {
		Type       string `json:"member_type"`
		ID         string `json:"member_id"`
		Permission string `json:"perm"`
	}{"openid", in.With, in.Permission}
	switch {
	case strings.EqualFold(in.With, "this chat"):
		member.Type = "openchat"
		member.ID = u.caller.Chat
	case strings.Index(in.With, "@") > 0:
		member.Type = "email"
	default:
		member.ID, err = u.openID(in.With)
		if err != nil {
			return "", err
		}
	}
	_, err = send[ignored](u, http.MethodPost, values("type", file.kind), member, "drive/v1/permissions/%s/members", file.token)
	return fmt.Sprintf("%s may now %s %s", in.With, in.Permission, file.link()), err
}
