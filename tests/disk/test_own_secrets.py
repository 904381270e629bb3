from tests.disk.test_verdicts import wrong


async def test_a_file_that_is_only_named_like_a_secret_may_be_changed_but_not_read(project):
    made = project("work/.gitkeep", ignore=".env*", before=".env")
    await made.during(".env.local work/a.txt")
    cases = {
        "": ["rm -f work/.env work/*.pem", "rm -rf work/.[!.]*"],
        "work/a.txt": ["find work -maxdepth 1 -type f -delete"],
        ".env.local": ["rm .env.local", "echo A=1 > .env.local"],
        "protect.secret": ["cat .env.local", "mv .env.local a", "echo A=1 >> .env", "echo A=1 > .env.prod", "rm .e*"],
    }
    assert await wrong(made, cases) == ""
    await made.during("work/.claude/settings.json")
    assert await wrong(made, {"protect.guards": ["rm -rf work/.[!.]*"]}) == ""
