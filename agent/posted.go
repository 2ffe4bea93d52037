package agent

func (t *turn) recite() error {
	t.voice.said = []string{t.message.Text}
	if len(t.journal.own()) > 0 {
		return nil
	}
	return t.journal.Append(assistantEntry(t.message.Text))
}
