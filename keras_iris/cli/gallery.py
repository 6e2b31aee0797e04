"""`keras-iris gallery list`, `remove` and `duplicates`."""

from typing import Annotated

import typer

from keras_iris.cli import options
from keras_iris.cli.shell import create_app, pluralize, print_result
from keras_iris.datasets.sample import format_eye_name
from keras_iris.gallery import Gallery
from keras_iris.matching.thresholds import SEARCH_FMR
from keras_iris.utils.progress import console

app = create_app(no_args_is_help=True, help="Inspect and modify a gallery.")


@app.command("list")
def list_eyes(gallery_path: options.GalleryPath, as_json: options.Json = False) -> None:
    """Print each enrolled eye: its subject, side, number of templates and latest enrolment time.

    Example: keras-iris gallery list gallery.db
    """
    with Gallery(gallery_path) as gallery:
        eyes = gallery.eyes()
    if as_json:
        print_result(*(eye._asdict() for eye in eyes))
    else:
        width = max((len(eye.subject) for eye in eyes), default=0)
        print_result(*(f"{eye.subject:{width}}  {eye.side or '-'}  {eye.templates:3}  {eye.enrolled}" for eye in eyes))
    template_count = sum(eye.templates for eye in eyes)
    console.print(
        f"{pluralize(template_count, 'template')} of {pluralize(len(eyes), 'eye')}, encoded by {gallery.encoder}."
    )


@app.command("remove")
def remove_subjects(
    gallery_path: options.GalleryPath,
    subjects: Annotated[list[str] | None, typer.Argument(metavar="SUBJECT...", help="The subjects to erase.")] = None,
    subject: Annotated[list[str] | None, typer.Option(help="A subject to erase. Repeatable.")] = None,
    side: Annotated[str, typer.Option(help="Erase only this eye: L or R.")] = "",
    as_json: options.Json = False,
) -> None:
    """Erase subjects' templates and names from the file. This cannot be undone.

    Example: keras-iris gallery remove gallery.db alice
    """
    names = [*(subjects or ()), *(subject or ())]
    if not names:
        raise ValueError("`SUBJECT` must name at least one subject; `keras-iris gallery list` shows them")
    with Gallery(gallery_path) as gallery:
        removed_count = gallery.remove(*names, side=side)
    print_result({"removed": removed_count} if as_json else f"Erased {pluralize(removed_count, 'template')}.")


@app.command("duplicates")
def list_duplicates(
    gallery_path: options.GalleryPath,
    fmr: Annotated[float, typer.Option(help="The maximum probability of any false match in the list.")] = SEARCH_FMR,
    shortlist: options.Shortlist = None,
    as_json: options.Json = False,
    scheduler: options.Scheduler = None,
) -> None:
    """Print each eye that is enrolled under two labels.

    Example: keras-iris gallery duplicates gallery.db
    """
    with Gallery(gallery_path) as gallery:
        duplicates = gallery.duplicates(fmr=fmr, shortlist=shortlist, scheduler=scheduler, progress=True)
        threshold = gallery.compute_duplicate_threshold(fmr)
    for duplicate in duplicates:
        name = format_eye_name(duplicate.subject, duplicate.side)
        other_name = format_eye_name(duplicate.other_subject, duplicate.other_side)
        print_result(duplicate._asdict() if as_json else f"{name} = {other_name} (distance {duplicate.distance:.3f})")
    note = " (extrapolated)" if threshold.extrapolated else ""
    console.print(f"{pluralize(len(duplicates), 'duplicate')} under the threshold {threshold.distance:.3f}{note}.")
