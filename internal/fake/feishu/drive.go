package feishutest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	larkdrive "github.com/larksuite/oapi-sdk-go/v3/service/drive/v1"
	larksearch "github.com/larksuite/oapi-sdk-go/v3/service/search/v2"
	larkwiki "github.com/larksuite/oapi-sdk-go/v3/service/wiki/v2"
)

// Site is where the tenant's links lead.
const Site = "https://acme.feishu.cn"

// A File is a docx, bitable, sheet, file, folder or wiki space.
type File struct {
	Type, Name, Owner string
	// Parent is a folder's token, or for a wiki page a space's or another page's.
	Parent string
	// Content is a file's bytes, or the Markdown that a doc starts with.
	Content string
	// Members gives others "view", "edit" or "full_access".
	Members map[string]string
	// Add sets Token, and Node for a wiki page.
	Token, Node string

	space  *File
	blocks map[string]*docBlock
	edits  []time.Time
	tables []*baseTable
	cells  [][]any
}

// Link returns what a person would paste.
func (f File) Link() string {
	if f.Node != "" {
		return Site + "/wiki/" + f.Node
	}
	return Site + "/" + cmp.Or(map[string]string{"bitable": "base", "sheet": "sheets", "folder": "drive/folder", "space": "wiki/space"}[f.Type], f.Type) + "/" + f.Token
}

type workspace struct {
	accounts
	drive  []*File
	people []string
	agenda
}

// AddPeople puts open_ids in the tenant's directory.
func (s *Server) AddPeople(ids ...string) { s.locked(func() { s.people = append(s.people, ids...) }) }

// Add stores a file, and returns it with its tokens.
func (s *Server) Add(f File) (added File) {
	s.locked(func() { added = *s.add(f) })
	return added
}

// File returns the file of that name, or the zero File.
func (s *Server) File(name string) (found File) {
	s.locked(func() {
		for _, f := range s.filesWhere(func(f *File) bool { return f.Name == name }) {
			found = *f
		}
	})
	return found
}

func (s *Server) add(f File) *File {
	f.Token = s.newID("Tok") // a token does not tell its kind
	for _, parent := range s.filesWhere(func(p *File) bool { return p.Token == f.Parent && (p.Type == "space" || p.space != nil) }) {
		f.space, f.Node = cmp.Or(parent.space, parent), s.newID("Node")
	}
	if f.Type == "docx" {
		top, blocks := s.parseMarkdown(f.Content)
		f.blocks = map[string]*docBlock{f.Token: {ID: f.Token, Type: 1, Page: runs(f.Name)}}
		s.graft(&f, f.blocks[f.Token], 0, top, blocks)
	}
	s.drive = append(s.drive, &f)
	return &f
}

func (s *Server) filesWhere(keep func(*File) bool) []*File {
	return slices.DeleteFunc(slices.Clone(s.drive), func(f *File) bool { return !keep(f) })
}

var permissions = []string{"view", "edit", "full_access"}

func (f *File) allows(user, permission string) bool {
	return f.Owner == user || slices.Index(permissions, f.Members[user]) >= slices.Index(permissions, permission) ||
		f.space != nil && f.space.allows(user, permission)
}

// reach finds a file of a type, or a wiki page by its node for "wiki".
func (s *Server) reach(r *request, kind, token, permission string) (*File, *Fault) {
	found := s.filesWhere(func(f *File) bool {
		return f.Type == kind && f.Token == token || kind == "wiki" && f.Node == token && token != ""
	})
	if len(found) == 0 {
		return nil, &Fault{Status: http.StatusNotFound, Code: 1770002, Message: "not found"}
	}
	if !found[0].allows(r.user, permission) {
		return nil, &Fault{Status: http.StatusForbidden, Code: 1770032, Message: "forbidden"}
	}
	return found[0], nil
}

// on makes a handler of one for the file whose token is in the path.
func (s *Server) on(kind, permission string, h func(*request, *File) (any, *Fault)) handler {
	return func(r *request) (any, *Fault) {
		f, fault := s.reach(r, kind, r.PathValue("token"), permission)
		if fault != nil {
			return nil, fault
		}
		return h(r, f)
	}
}

// asUser routes a call that needs a user's token with a scope. The request's
// body and the reply's data must fit the SDK's types, where it has them.
func (s *Server) asUser(pattern, scope string, body, data any, h handler) {
	s.addScope("user", scope)
	s.route(strings.Replace(pattern, " ", " /open-apis/", 1), func(r *request) *Fault { return s.checkUser(r, scope) }, func(r *request) (any, *Fault) {
		if err := fits(r.body, body); err != nil {
			return nil, invalid(err.Error())
		}
		reply, fault := h(r)
		if fault == nil && data != nil {
			if err := fits([]byte(toJSON(reply)), data); err != nil {
				panic(fmt.Sprintf("the fake's reply to %s is not the SDK's: %v", pattern, err))
			}
		}
		return reply, fault
	})
}

func fits(data []byte, shape any) error {
	if shape == nil {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(reflect.New(reflect.TypeOf(shape)).Interface())
}

// bodyOf reads the parts of a checked body that a handler needs.
func bodyOf[T any](r *request) (body T) {
	_ = json.Unmarshal(r.body, &body)
	return body
}

func invalid(what string) *Fault { return refuse(99992402, "field validation failed: "+what) }

func each[In, Out any](items []In, convert func(In) Out) []Out {
	out := make([]Out, len(items))
	for i, item := range items {
		out[i] = convert(item)
	}
	return out
}

// pageOf is page for the listings that give no total.
func pageOf[T any](r *request, key string, items []T, maxSize int) (any, *Fault) {
	data, fault := page(r, key, items, maxSize)
	if fault == nil {
		delete(data.(Fields), "total")
	}
	return data, fault
}

func (s *Server) routeWorkspace() {
	s.routeOAuth()
	s.routeDrive()
	s.routeWiki()
	s.routeDocs()
	s.routeBases()
	s.routeSheets()
	s.routeAgenda()
	s.asUser("GET search/v1/user", "contact:user:search", nil, nil, func(r *request) (any, *Fault) {
		found := slices.DeleteFunc(slices.Clone(s.people), func(id string) bool { return !mentionsText(Name(id), r.FormValue("query")) })
		return pageOf(r, "users", each(found, func(id string) Fields { return Fields{"open_id": id, "name": Name(id)} }), 200)
	})
	s.asUser("POST search/v2/doc_wiki/search", "search:docs:read", larksearch.SearchDocWikiReqBody{}, larksearch.SearchDocWikiRespData{}, s.searchFiles)
}

func mentionsText(s, part string) bool {
	return strings.Contains(strings.ToLower(s), strings.ToLower(part))
}

func (s *Server) searchFiles(r *request) (any, *Fault) {
	in := bodyOf[larksearch.SearchDocWikiReqBody](r)
	if in.Query == nil || len([]rune(*in.Query)) > 50 || in.DocFilter == nil && in.WikiFilter == nil {
		return nil, invalid("query, doc_filter or wiki_filter")
	}
	found := s.filesWhere(func(f *File) bool {
		return f.Type != "space" && f.allows(r.user, "view") && mentionsText(f.Name, *in.Query) && (f.Node == "" && in.DocFilter != nil || f.Node != "" && in.WikiFilter != nil)
	})
	r.URL.RawQuery = fmt.Sprintf("page_size=%d&page_token=%s", *cmp.Or(in.PageSize, new(int)), *cmp.Or(in.PageToken, new(string)))
	return page(r, "res_units", each(found, func(f *File) Fields {
		return Fields{"title_highlighted": strings.ReplaceAll(f.Name, *in.Query, "<h>"+*in.Query+"</h>"), "result_meta": Fields{"url": f.Link(), "doc_types": strings.ToUpper(f.Type)}}
	}), 20)
}

// create adds a file to a folder that the user may edit, or to their top folder for "".
func (s *Server) create(r *request, f File) (*File, *Fault) {
	if _, fault := s.reach(r, "folder", f.Parent, "edit"); f.Parent != "" && fault != nil {
		return nil, fault
	}
	f.Owner = r.user
	return s.add(f), nil
}

func (s *Server) routeDrive() {
	s.asUser("GET drive/v1/files", "space:document:retrieve", nil, larkdrive.ListFileRespData{}, func(r *request) (any, *Fault) {
		folder := r.FormValue("folder_token")
		files := each(s.filesWhere(func(f *File) bool {
			return f.Parent == folder && f.Type != "space" && (folder != "" || f.Owner == r.user)
		}),
			func(f *File) Fields { return Fields{"name": f.Name, "type": f.Type, "token": f.Token, "url": f.Link()} })
		if folder == "" { // the top folder is not paged
			return Fields{"files": files, "has_more": false}, nil
		}
		if _, fault := s.reach(r, "folder", folder, "view"); fault != nil {
			return nil, fault
		}
		return pageOf(r, "files", files, 200)
	})
	s.asUser("POST drive/v1/files/create_folder", "space:folder:create", larkdrive.CreateFolderFileReqBody{}, larkdrive.CreateFolderFileRespData{}, func(r *request) (any, *Fault) {
		in := bodyOf[larkdrive.CreateFolderFileReqBody](r)
		if in.Name == nil || *in.Name == "" || len(*in.Name) > 256 || in.FolderToken == nil {
			return nil, invalid("name or folder_token")
		}
		f, fault := s.create(r, File{Type: "folder", Name: *in.Name, Parent: *in.FolderToken})
		if fault != nil {
			return nil, fault
		}
		return Fields{"token": f.Token, "url": f.Link()}, nil
	})
	s.asUser("POST drive/v1/files/upload_all", "drive:file:upload", nil, larkdrive.UploadAllFileRespData{}, func(r *request) (any, *Fault) {
		data := formFile(r, "file")
		if len(data) == 0 || len(data) > 20<<20 || r.FormValue("size") != strconv.Itoa(len(data)) || r.FormValue("parent_type") != "explorer" || r.FormValue("file_name") == "" {
			return nil, refuse(1061002, "params error.")
		}
		f, fault := s.create(r, File{Type: "file", Name: r.FormValue("file_name"), Parent: r.FormValue("parent_node"), Content: string(data)})
		if fault != nil {
			return nil, fault
		}
		return Fields{"file_token": f.Token}, nil
	})
	s.asUser("GET drive/v1/files/{token}/download", "drive:file:download", nil, nil, s.on("file", "view", func(_ *request, f *File) (any, *Fault) {
		return []byte(f.Content), nil
	}))
	s.asUser("POST drive/v1/metas/batch_query", "drive:drive.metadata:readonly", larkdrive.MetaRequest{}, larkdrive.BatchQueryMetaRespData{}, func(r *request) (any, *Fault) {
		var metas, failed []Fields
		for _, doc := range bodyOf[larkdrive.MetaRequest](r).RequestDocs {
			if f, fault := s.reach(r, *doc.DocType, *doc.DocToken, "view"); fault == nil {
				metas = append(metas, Fields{"doc_token": f.Token, "title": f.Name})
			} else {
				failed = append(failed, Fields{"token": doc.DocToken, "code": 970003})
			}
		}
		return Fields{"metas": metas, "failed_list": failed}, nil
	})
	s.asUser("POST drive/v1/permissions/{token}/members", "docs:permission.member:create", larkdrive.BaseMember{}, nil, func(r *request) (any, *Fault) {
		f, fault := s.reach(r, r.FormValue("type"), r.PathValue("token"), "full_access")
		in := bodyOf[map[string]string](r)
		mark := map[string]string{"openid": "ou_", "openchat": "oc_", "email": "@"}[in["member_type"]]
		if fault != nil || mark == "" || !strings.Contains(in["member_id"], mark) || !slices.Contains(permissions, in["perm"]) {
			return nil, cmp.Or(fault, refuse(1063001, "Invalid parameter"))
		}
		members := map[string]string{} // a copy, since a test may hold the old one
		maps.Copy(members, f.Members)
		f.Members, members[in["member_id"]] = members, in["perm"]
		return Fields{"member": in}, nil
	})
}

func (s *Server) wikiNode(f *File) Fields {
	node := Fields{"space_id": f.space.Token, "node_token": f.Node, "obj_token": f.Token, "obj_type": f.Type, "node_type": "origin", "title": f.Name,
		"has_child": len(s.filesWhere(func(child *File) bool { return child.Parent == f.Token })) > 0}
	node["parent_node_token"] = s.filesWhere(func(parent *File) bool { return parent.Token == f.Parent })[0].Node
	return node
}

// wikiParent returns a page of a space, or for "" the space itself.
func (s *Server) wikiParent(r *request, space, node, permission string) (*File, *Fault) {
	if node == "" {
		return s.reach(r, "space", space, permission)
	}
	parent, fault := s.reach(r, "wiki", node, permission)
	if fault == nil && parent.space.Token != space {
		fault = refuse(131005, "not found")
	}
	return parent, fault
}

func (s *Server) routeWiki() {
	s.asUser("GET wiki/v2/spaces", "wiki:space:retrieve", nil, larkwiki.ListSpaceRespData{}, func(r *request) (any, *Fault) {
		data, fault := pageOf(r, "items", s.filesWhere(func(f *File) bool { return f.Type == "space" }), 50)
		if reply, ok := data.(Fields); ok { // permission is checked after paging, so a page may be empty
			seen := slices.DeleteFunc(reply["items"].([]*File), func(f *File) bool { return !f.allows(r.user, "view") })
			reply["items"] = each(seen, func(f *File) Fields { return Fields{"space_id": f.Token, "name": f.Name} })
		}
		return data, fault
	})
	s.asUser("GET wiki/v2/spaces/get_node", "wiki:node:read", nil, larkwiki.GetNodeSpaceRespData{}, func(r *request) (any, *Fault) {
		f, fault := s.reach(r, "wiki", r.FormValue("token"), "view")
		if fault != nil {
			return nil, fault
		}
		return Fields{"node": s.wikiNode(f)}, nil
	})
	s.asUser("GET wiki/v2/spaces/{space}/nodes", "wiki:node:retrieve", nil, larkwiki.ListSpaceNodeRespData{}, func(r *request) (any, *Fault) {
		parent, fault := s.wikiParent(r, r.PathValue("space"), r.FormValue("parent_node_token"), "view")
		if fault != nil {
			return nil, fault
		}
		return pageOf(r, "items", each(s.filesWhere(func(f *File) bool { return f.Parent == parent.Token }), s.wikiNode), 50)
	})
	s.asUser("POST wiki/v2/spaces/{space}/nodes", "wiki:node:create", larkwiki.Node{}, larkwiki.CreateSpaceNodeRespData{}, func(r *request) (any, *Fault) {
		in := bodyOf[map[string]string](r)
		parent, fault := s.wikiParent(r, r.PathValue("space"), in["parent_node_token"], "edit")
		if fault != nil || in["node_type"] != "origin" || in["obj_type"] == "" {
			return nil, cmp.Or(fault, invalid("node_type or obj_type"))
		}
		return Fields{"node": s.wikiNode(s.add(File{Type: in["obj_type"], Name: in["title"], Owner: r.user, Parent: parent.Token}))}, nil
	})
	s.asUser("POST wiki/v2/spaces/{space}/nodes/{node}/move", "wiki:node:move", larkwiki.MoveSpaceNodeReqBody{}, larkwiki.MoveSpaceNodeRespData{}, func(r *request) (any, *Fault) {
		in := bodyOf[map[string]string](r)
		f, fault := s.wikiParent(r, r.PathValue("space"), r.PathValue("node"), "edit")
		to, toFault := s.wikiParent(r, in["target_space_id"], in["target_parent_token"], "edit")
		if fault := cmp.Or(fault, toFault); fault != nil {
			return nil, fault
		}
		f.Parent, f.space = to.Token, cmp.Or(to.space, to)
		return Fields{"node": s.wikiNode(f)}, nil
	})
}
