package container

func ownerOf(string) string { return "" }
