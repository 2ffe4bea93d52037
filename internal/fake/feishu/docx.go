package feishutest

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	larkdocs "github.com/larksuite/oapi-sdk-go/v3/service/docs/v1"
	larkdocx "github.com/larksuite/oapi-sdk-go/v3/service/docx/v1"
)

// A docBlock has one of the few kinds that the fake knows.
type docBlock struct {
	ID       string         `json:"block_id"`
	Type     int            `json:"block_type"`
	Parent   string         `json:"parent_id"`
	Children []string       `json:"children,omitempty"`
	Page     *larkdocx.Text `json:"page,omitempty"`
	Text     *larkdocx.Text `json:"text,omitempty"`
	Heading  *larkdocx.Text `json:"heading1,omitempty"`
	Bullet   *larkdocx.Text `json:"bullet,omitempty"`
	Image    *struct{}      `json:"image,omitempty"`
	Cell     *struct{}      `json:"table_cell,omitempty"`
	Table    *struct {
		Property Fields `json:"property"`
	} `json:"table,omitempty"`
}

func runs(text string) *larkdocx.Text {
	return &larkdocx.Text{Elements: []*larkdocx.TextElement{{TextRun: &larkdocx.TextRun{Content: &text}}}}
}

func (b *docBlock) body() *larkdocx.Text { return cmp.Or(b.Page, b.Text, b.Heading, b.Bullet) }

// parseMarkdown knows headings, bullets, images, and tables of one row. Its blocks come in no useful order.
func (s *Server) parseMarkdown(markdown string) (top []string, blocks []*docBlock) {
	add := func(b docBlock) string {
		b.ID = s.newID("tmp")
		blocks = append(blocks, &b)
		return b.ID
	}
	for _, line := range strings.FieldsFunc(markdown, func(r rune) bool { return r == '\n' }) {
		b := docBlock{Type: 2, Text: runs(line)}
		switch {
		case strings.HasPrefix(line, "# "):
			b = docBlock{Type: 3, Heading: runs(line[2:])}
		case strings.HasPrefix(line, "- "):
			b = docBlock{Type: 12, Bullet: runs(line[2:])}
		case strings.HasPrefix(line, "!["):
			b = docBlock{Type: 27, Image: &struct{}{}}
		case strings.HasPrefix(line, "|"):
			b = docBlock{Type: 31}
			for cell := range strings.SplitSeq(strings.Trim(line, "|"), "|") {
				b.Children = append(b.Children, add(docBlock{Type: 32, Cell: &struct{}{}, Children: []string{add(docBlock{Type: 2, Text: runs(cell)})}}))
			}
			b.Table = &struct {
				Property Fields `json:"property"`
			}{Fields{"row_size": 1, "column_size": len(b.Children), "merge_info": []Fields{{"row_span": 1, "col_span": 1}}}}
		}
		top = append(top, add(b))
	}
	slices.Reverse(blocks)
	return top, blocks
}

// graft gives blocks their lasting ids, below a parent.
func (s *Server) graft(f *File, parent *docBlock, index int, ids []string, blocks []*docBlock) {
	for i, id := range ids {
		b := *blocks[slices.IndexFunc(blocks, func(b *docBlock) bool { return b.ID == id })]
		children := b.Children
		b.ID, b.Parent, b.Children = s.newID("blk"), parent.ID, nil
		f.blocks[b.ID], parent.Children = &b, slices.Insert(parent.Children, index+i, b.ID)
		s.graft(f, &b, 0, children, blocks)
	}
}

func (f *File) walk(id string) []*docBlock {
	return append([]*docBlock{f.blocks[id]}, slices.Concat(each(f.blocks[id].Children, f.walk)...)...)
}

func (f *File) markdown() (out string) {
	for _, b := range f.walk(f.Token)[1:] {
		if b.body() != nil {
			out += map[int]string{3: "# ", 12: "- "}[b.Type] + *b.body().Elements[0].TextRun.Content + "\n"
		}
	}
	return out
}

// onBlock is on for a block. A doc takes three edits a second.
func (s *Server) onBlock(permission string, h func(*request, *File, *docBlock) (any, *Fault)) handler {
	return s.on("docx", permission, func(r *request, f *File) (any, *Fault) {
		if permission == "edit" {
			if n := len(f.edits); n >= 3 && time.Since(f.edits[n-3]) < time.Second {
				return nil, &Fault{Status: http.StatusTooManyRequests, Code: 99991400, Message: "request trigger frequency limit", ResetSeconds: 1}
			}
			f.edits = append(f.edits, time.Now())
		}
		if b := f.blocks[r.PathValue("block")]; b != nil {
			return h(r, f, b)
		}
		return nil, refuse(1770002, "not found")
	})
}

func (s *Server) routeDocs() {
	const read, write, blockPath = "docx:document:readonly", "docx:document:write_only", "docx/v1/documents/{token}/blocks/{block}"
	s.asUser("GET docs/v1/content", "docs:document.content:read", nil, larkdocs.GetContentRespData{}, func(r *request) (any, *Fault) {
		f, fault := s.reach(r, r.FormValue("doc_type"), r.FormValue("doc_token"), "view")
		if fault != nil || f.Type != "docx" || r.FormValue("content_type") != "markdown" {
			return nil, cmp.Or(fault, invalid("doc_type or content_type"))
		}
		return Fields{"content": f.markdown()}, nil
	})
	s.asUser("POST docx/v1/documents", "docx:document:create", larkdocx.CreateDocumentReqBody{}, larkdocx.CreateDocumentRespData{}, func(r *request) (any, *Fault) {
		in := bodyOf[map[string]string](r)
		f, fault := s.create(r, File{Type: "docx", Name: in["title"], Parent: in["folder_token"]})
		if fault != nil {
			return nil, fault
		}
		return Fields{"document": Fields{"document_id": f.Token, "title": f.Name}}, nil
	})
	s.asUser("POST docx/v1/documents/blocks/convert", "docx:document.block:convert", larkdocx.ConvertDocumentReqBody{}, larkdocx.ConvertDocumentRespData{}, func(r *request) (any, *Fault) {
		in := bodyOf[map[string]string](r)
		if in["content_type"] != "markdown" || in["content"] == "" {
			return nil, invalid("content_type or content")
		}
		top, blocks := s.parseMarkdown(in["content"])
		return Fields{"first_level_block_ids": top, "blocks": blocks}, nil
	})
	s.asUser("GET docx/v1/documents/{token}/blocks", read, nil, larkdocx.ListDocumentBlockRespData{}, s.on("docx", "view", func(r *request, f *File) (any, *Fault) {
		return pageOf(r, "items", f.walk(f.Token), 500)
	}))
	s.asUser("GET "+blockPath, read, nil, larkdocx.GetDocumentBlockRespData{}, s.onBlock("view", func(_ *request, _ *File, b *docBlock) (any, *Fault) {
		return Fields{"block": b}, nil
	}))
	s.asUser("PATCH "+blockPath, write, larkdocx.UpdateBlockRequest{}, larkdocx.PatchDocumentBlockRespData{}, s.onBlock("edit", func(r *request, _ *File, b *docBlock) (any, *Fault) {
		update := bodyOf[larkdocx.UpdateBlockRequest](r).UpdateTextElements
		if update == nil || len(update.Elements) == 0 || b.body() == nil {
			return nil, refuse(1770025, "operation and block not match")
		}
		b.body().Elements = update.Elements
		return Fields{"block": b}, nil
	}))
	s.asUser("POST "+blockPath+"/descendant", write, larkdocx.CreateDocumentBlockDescendantReqBody{}, nil, s.onBlock("edit", s.addDescendants))
	s.asUser("DELETE "+blockPath+"/children/batch_delete", write, larkdocx.BatchDeleteDocumentBlockChildrenReqBody{}, nil, s.onBlock("edit", func(r *request, f *File, b *docBlock) (any, *Fault) {
		in := bodyOf[map[string]int](r)
		from, to := in["start_index"], in["end_index"]
		if from < 0 || from >= to || to > len(b.Children) {
			return nil, refuse(1770001, "invalid param")
		}
		for _, gone := range slices.Concat(each(b.Children[from:to], f.walk)...) {
			delete(f.blocks, gone.ID)
		}
		b.Children = slices.Delete(b.Children, from, to)
		return Fields{}, nil
	}))
}

func (s *Server) addDescendants(r *request, f *File, parent *docBlock) (any, *Fault) {
	in := bodyOf[struct {
		Top         []string `json:"children_id"`
		Descendants []*docBlock
		Index       *int
	}](r)
	index, named := len(parent.Children), slices.Clone(in.Top)
	if in.Index != nil && *in.Index != -1 {
		index = *in.Index
	}
	for _, b := range in.Descendants {
		named = append(named, b.Children...)
		if b.Table != nil && b.Table.Property["merge_info"] != nil {
			return nil, refuse(1770001, "invalid param: merge_info is read-only")
		}
	}
	given := each(in.Descendants, func(b *docBlock) string { return b.ID })
	slices.Sort(named)
	slices.Sort(given)
	if len(given) == 0 || len(given) > 1000 || !slices.Equal(named, given) || index < 0 || index > len(parent.Children) {
		return nil, refuse(1770001, "invalid param")
	}
	s.graft(f, parent, index, in.Top, in.Descendants)
	return Fields{}, nil
}
