package document

import (
	"cmp"
	"fmt"
	"strings"
)

func readSlides(a *archive, main string, out *markdown) error {
	parts, err := a.relations(main)
	if err != nil {
		return err
	}
	presentation, err := a.tree(main, "presentation")
	if err != nil {
		return err
	}
	number := 0
	for id := range presentation.child("sldIdLst").all("sldId") {
		number++
		if err := cmp.Or(readSlide(a, parts.target(id, "id"), number, out), out.err()); err != nil {
			return err
		}
	}
	return nil
}

func readSlide(a *archive, part string, number int, out *markdown) error {
	links, err := a.relations(part)
	if err != nil {
		return err
	}
	slide, err := a.tree(part, "sld")
	if err != nil {
		return err
	}
	heading := fmt.Sprint("Slide ", number)
	if slide.attr("show") != "" && !slide.flag("show") {
		heading += " (hidden)"
	}
	var body markdown
	for shape := range slide.all("sp", "tbl", "pic", "chart", "relIds") {
		role := shape.find("ph").attr("type")
		switch {
		case shape.name != "sp":
			if err := a.graphic(shape, links, &body); err != nil {
				return err
			}
		case role == "title" || role == "ctrTitle":
			heading += ": " + drawnText(shape, links)
		case role != "sldNum":
			body.paragraph(drawnText(shape, links))
		}
	}
	out.heading(2, strings.TrimSuffix(heading, ": "))
	out.paragraph(body.body.String())

	notes, err := a.tree(links.first("notesSlide"), "notes")
	if err != nil {
		return err
	}
	for shape := range notes.all("sp") {
		if said := drawnText(shape, relations{}); said != "" && shape.find("ph").attr("type") != "sldNum" {
			out.paragraph("Speaker notes: " + said)
		}
	}
	return a.each(links.first("comments"), func(comment *node) error {
		out.paragraph("Comment: " + comment.child("text").text() + drawnText(comment, relations{}))
		return out.err()
	}, "cm")
}
