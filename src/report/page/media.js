// What images and audio added to the prompts, and to the wait for a first token.

function mediaSection({ curves, simulated }) {
  const sending = curves.filter((curve) => curve.cells[0].points[0].media);
  return section(
    { id: "media", title: "Media", simulated },
    columns(
      loadCharts(sending, {
        title: "Audio against load",
        y: { title: "seconds of audio per second" },
        traits: [{ path: "media.audio_s_per_s" }],
      }),
    ),
    tableCard(
      "Tokens and times, on average",
      cellTable(
        sending.flatMap((curve) => curve.cells),
        [
          figure("media.text_tokens.mean", "Text", "tokens"),
          figure("media.media_tokens.mean", "Media", "tokens"),
          figure("media.upload_ms.mean", "Upload", "ms"),
          figure("media.ttft_after_upload_ms.mean", "TTFT after upload", "ms"),
          listedFigure("media.audio_s_per_s"),
        ],
      ),
      "Text and media are told apart only for synthetic media.",
    ),
  );
}
