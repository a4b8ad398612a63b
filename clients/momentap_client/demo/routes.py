"""The calls that the demo adds to its service, for the dashboard's race page."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from momentap_client.demo.race import ABOUT, Join, Race


class Demo(BaseModel):
    about: str
    filters: list[str] = Field(description="The racers' names; none until they are ready.")
    troubles: dict[str, str] = Field(description="Why a racer gets no samples, by name.")
    joins: dict[str, list[Join]] = Field(description="What puts each racer on the race's time axis, by name.")


def router(race: Race) -> APIRouter:
    calls = APIRouter(prefix="/v1/demo", tags=["Demo"])

    @calls.get("")
    async def get_demo() -> Demo:
        """Who is racing."""
        troubles = {racer.name: trouble for racer in race.racers if (trouble := racer.trouble)}
        joins = {racer.name: racer.joins for racer in race.racers}
        return Demo(about=ABOUT, filters=list(joins), troubles=troubles, joins=joins)

    @calls.post("/room", status_code=204)
    async def change_room() -> None:
        """Replace the room with another, from the next block of samples on."""
        race.wants_new_room.set()

    @calls.post("/restart", status_code=204)
    async def restart_race() -> None:
        """Start every racer again from zero weights, with its first settings."""
        race.wants_restart.set()

    return calls
