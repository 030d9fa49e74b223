"""An answer as speech, or as the image that it describes."""

from msgspec.structs import replace

from tidemill.asking import subprocess_calls
from tidemill.asking.answer_cache import AnswerCache
from tidemill.asking.citations import unmarked
from tidemill.asking.event_stream import EventStream
from tidemill.asking.messages import Media, Question, Reply, Status
from tidemill.asking.resources import Resources
from tidemill.generation.messages import summed
from tidemill.models.speaking import DEFAULT_VOICE, is_voice_name, require_speech


class Outputs:
    """Raises at once if the output cannot be made, so that no answer is written in vain."""

    def __init__(self, resources: Resources, stream: EventStream, question: Question) -> None:
        self._resources, self._stream, self._question = resources, stream, question
        self._voice = question.voice or DEFAULT_VOICE
        if question.output == "speech":
            require_speech(self._voice)
        elif question.output == "image":
            self._painter = resources.router.image_generator(
                "ask", question.image_model, question.preferences
            )

    def added_to(self, reply: Reply, cache: AnswerCache) -> Reply:
        if self._question.output == "text":
            return reply
        text, is_speech = unmarked(reply.text), self._question.output == "speech"
        key = cache.key("media", text, self._voice if is_speech else self._painter.model)
        if not self._question.fresh and (media := cache.recall(key, Media)):
            return replace(reply, media=media, cached=reply.cached or not reply.usage)
        self._stream.emit(Status("output", "Speaking the answer" if is_speech else "Making the image"))
        if is_speech:
            sound = self._resources.readers.call(
                self._stream.allowance(None), subprocess_calls.speak, text, self._voice
            )
            # A voice that is a file may change under its name.
            media, usage, lasts = Media("audio/wav", sound), [], is_voice_name(self._voice)
        else:
            painting = self._painter.paint(text)
            media, usage = Media(painting.media_type, painting.data), [painting.usage]
            lasts = not painting.fell_back
        if lasts and reply.finish == "stop" and not reply.left_out:
            cache.note(key, media)
        return replace(reply, media=media, usage=summed([*reply.usage, *usage]))
