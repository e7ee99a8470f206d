from tests.support.chats import chatting


async def rename(chat, title):
    return (await chat.client.patch("/channels/c", json={"title": title})).status_code


async def titles(hub):
    return [channel.title for channel in (await hub.channels(user="ann")).channels]


async def test_a_title_that_was_given_outlasts_an_edit_of_the_first_message(hub):
    async with chatting(hub, user=lambda _: "ann") as chat:
        assert await rename(chat, "Too soon") == 404 and await titles(hub) == []
        await chat.post("first", id="m")
        assert await rename(chat, "  My\r\n税 ") == 204
        assert (await chat.post("other", replaces="m", when_busy="interrupt")).is_success
        assert await titles(hub) == ["My 税"]
        for bad in (" ", "x" * 201, None):
            assert await rename(chat, bad) == 422


async def test_renaming_takes_the_right_to_send(hub):
    async with chatting(hub, authorize=lambda request, channel, action: action != "send") as chat:
        assert await rename(chat, "Mine") == 403
